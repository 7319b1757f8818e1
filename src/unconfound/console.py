"""Progress, notes and warnings. They go to standard error, and never as markup."""

import sys
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_SECONDS_BETWEEN_LOG_LINES = 15
_DIRECTION_OVERRIDES = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")

_verbose: ContextVar[bool] = ContextVar("verbose", default=False)
_bar_is_open: ContextVar[bool] = ContextVar("bar_is_open", default=False)


class UnconfoundWarning(UserWarning):
    """Something about the input that the user should know, though work goes on."""


def printable(text: object, keep: str = "") -> str:
    """Spell out control characters, except those in `keep`, so a name cannot drive a terminal."""

    def is_safe(character: str) -> bool:
        if character in keep:
            return True
        control = unicodedata.category(character) in ("Cc", "Cs")
        return not control and character not in _DIRECTION_OVERRIDES

    return "".join(c if is_safe(c) else c.encode("unicode_escape").decode() for c in str(text))


def duration(seconds: float) -> str:
    """As roughly as an estimate deserves."""
    return f"{round(seconds / 60)} min" if seconds >= 90 else f"{10 * round(seconds / 10) or 5} s"


@contextmanager
def verbosity(verbose: bool) -> Iterator[None]:
    """Show or hide progress and notes inside the block."""
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def is_verbose() -> bool:
    return _verbose.get()


def note(message: str) -> None:
    if is_verbose():
        with suppress(BrokenPipeError):  # Work goes on when nobody reads the log any more.
            print(printable(message, keep="\n"), file=sys.stderr)


def warn(message: str) -> None:
    if is_verbose():
        note(f"warning: {message}")
    else:
        warnings.warn(printable(message, keep="\n"), UnconfoundWarning, stacklevel=2)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(steps)`. A terminal gets a bar; a log gets a line now and then."""
    if not is_verbose() or _bar_is_open.get():
        yield lambda steps: None
        return
    display = _bar if sys.stderr.isatty() else _log_lines
    token = _bar_is_open.set(True)
    try:
        with display(printable(description), total) as advance:
            yield advance
    finally:
        _bar_is_open.reset(token)


@contextmanager
def _bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _log_lines(description: str, total: int) -> Iterator[Callable[[int], None]]:
    started = last_line = time.monotonic()
    done = 0

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        now = time.monotonic()
        if done and now - last_line >= _SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            minutes, seconds = divmod(round((now - started) * (total - done) / done), 60)
            note(f"{description}: {done}/{total}, {minutes}:{seconds:02} left")

    yield advance
