"""The conventions in which labelled images are kept.

Each module here but `source` is one layout, and is found by being here. Its
`read(source) -> Listing | None` gives None if the convention does not fit, and raises
`UnconfoundError` if it fits but the data has a fault. It says nothing to the user itself.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unconfound.data.hints import NO_COLUMN, NO_HINTS, Hints
from unconfound.data.labels import tidied
from unconfound.data.layouts.label_files import with_subjects
from unconfound.data.layouts.source import Source
from unconfound.data.listing import Doubt, Listing, say_what_was_read
from unconfound.data.resolve_layout import agreed
from unconfound.errors import UnconfoundError

Reader = Callable[[Source], Listing | None]


def read_layout(path: Path, hints: Hints = NO_HINTS) -> Listing:
    """The one reading of a folder or a list, of which the user is given an account."""
    source = Source.at(path, hints)
    readings, faults = _readings(source)
    least = min((listing.doubt for listing in readings.values()), default=Doubt.MUCH)
    if faults and least == Doubt.MUCH:
        raise faults[-1]
    if not readings:
        raise UnconfoundError(
            f"The images in {path} have no labels. Put them in one folder for each class, or add a "
            "CSV file with the columns path and label. If folders such as train and test are the "
            "classes, give --levels class."
        )
    best = {name: listing for name, listing in readings.items() if listing.doubt == least}
    listing = tidied(with_subjects(agreed(path, best), source), path)
    _check_hints_were_used(source, listing)
    passed_over = [
        f"With --layout {name}, it would have {other.classes_line()}."
        for name, other in readings.items()
        if least < other.doubt < Doubt.MUCH
    ]
    if not listing.label_files:
        passed_over += [f"Not used: {fault}" for fault in faults]
    listing = replace(listing, notes=listing.notes + passed_over)
    say_what_was_read(path, listing)
    if source.found is not None:
        source.found.say_what_was_left_out(used=listing.label_files)
    return listing


def _readers() -> dict[str, Reader]:
    modules = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "source"]
    return {
        name.replace("_", "-"): importlib.import_module(f"{__name__}.{name}").read
        for name in sorted(modules)
    }


def _readings(source: Source) -> tuple[dict[str, Listing], list[UnconfoundError]]:
    readers, chosen = _readers(), source.hints.layout
    if chosen is not None and chosen not in readers:
        raise UnconfoundError(f"There is no layout '{chosen}'. Choose from: {', '.join(readers)}.")
    readings, faults = {}, []
    for name, read in readers.items():
        if source.hints.are_binding and chosen not in (None, name):
            continue
        try:
            if (listing := read(source)) and listing.paths:
                readings[name] = listing
        except UnconfoundError as fault:
            faults.append(fault)
    if chosen in readings:
        return {chosen: readings[chosen]}, []
    if chosen is not None and source.hints.are_binding and not faults:
        raise UnconfoundError(f"{source.path} is not laid out as {chosen}. Leave out --layout.")
    return readings, faults


def _check_hints_were_used(source: Source, listing: Listing) -> None:
    hints = source.hints
    if not hints.are_binding:
        return
    if hints.levels is not None and source.found is None:
        raise UnconfoundError(
            f"--levels is for folders, and {source.path} is a list. Leave it out."
        )
    for role in ("path", "label", "group", "split", "subject"):
        if hints.column(role) not in (None, NO_COLUMN) and not listing.label_files:
            raise UnconfoundError(
                f"{source.path} has no label file with the column '{hints.column(role)}'. "
                f"Leave out --{role}-column, or say what the folders mean with --levels."
            )
