"""The command line. Each command calls one public function, imported late to keep help quick."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NoReturn

from cyclopts import CycloptsError

from unconfound.allocator import keep_freed_memory
from unconfound.cli.app import app
from unconfound.cli.shell import command_output, expand_wildcards
from unconfound.console import printable, verbosity
from unconfound.errors import UnconfoundError

BAD_INPUT = 2
INTERRUPTED = 130
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    keep_freed_memory()
    if arguments is None:
        arguments = expand_wildcards(sys.argv[1:]) if os.name == "nt" else sys.argv[1:]
    sys.exit(run(arguments))


@command_output()
def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        command, bound, _ = app.parse_args(list(arguments), exit_on_error=False, print_error=False)
        with verbosity(True):
            status = command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(f"{str(error).strip()} See 'unconfound --help'.", BAD_INPUT)
    except UnconfoundError as error:
        return _fail(str(error), BAD_INPUT)
    except ModuleNotFoundError as error:
        if find_spec("torch") is not None:
            raise
        return _fail(
            f"This needs {error.name}, which is not installed. A serving install only runs predict "
            "and serve on an exported file. For the rest, install it again without --no-deps.",
            BAD_INPUT,
        )
    except KeyboardInterrupt:
        hint = " Add --resume to the same command to go on." if "fit" in arguments[:1] else ""
        return _fail(f"Interrupted.{hint}", INTERRUPTED)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}. Check the path and the disk.", BAD_INPUT)
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        advice = "Try smaller settings, such as --set batch_size=8 or --set image_size=112."
        return _fail(f"Out of memory. {advice}", BAD_INPUT)
    return status or 0


def _fail(message: str, status: int) -> int:
    print("error:", printable(message, keep="\n"), file=sys.stderr)
    return status
