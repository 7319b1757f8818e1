"""What the user says about how to read labelled data. The command line's flags come from here."""

import shlex
from dataclasses import dataclass, fields, replace
from typing import Any

NO_COLUMN = "none"


@dataclass(frozen=True, kw_only=True)
class Hints:
    """Whatever is left as None is worked out from the data.

    Args:
        task: classes, labels for several to an image, or number.
        layout: class-folders or label-files, where a folder can be read as either.
        levels: What each level of folders names, as in domain/class or split/skip/class/subject.
        image_folder: The folder that a list's paths or ids start from.
        path_column: The column of image paths or ids.
        label_column: The column of labels.
        group_column: The column of groups or domains, or none.
        split_column: The column that marks training, validation and test rows, or none.
        subject_column: The column of patients or other subjects, whom no split divides, or none.
        encoding: A list's text encoding, such as shift-jis or cp1251.
    """

    task: str | None = None
    layout: str | None = None
    levels: str | None = None
    image_folder: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    subject_column: str | None = None
    encoding: str | None = None

    def column(self, role: str) -> str | None:
        name = getattr(self, f"{role}_column", None)
        return None if name is None else str(name)

    def arguments(self) -> dict[str, Any]:
        """Those that were given, as keyword arguments."""
        values = {field.name: getattr(self, field.name) for field in fields(Hints)}
        return {name: value for name, value in values.items() if value is not None}

    def flags(self) -> list[str]:
        """The same, as they would be typed in a shell."""
        given = self.arguments().items()
        return [shlex.quote(f"--{name.replace('_', '-')}={value}") for name, value in given]

    def where_they_fit(self) -> "Hints":
        """For a second data set, such as the validation data, which may be laid out otherwise."""
        return LooseHints(**replace(self, image_folder=None).arguments())

    @property
    def are_binding(self) -> bool:
        return not isinstance(self, LooseHints)


class LooseHints(Hints):
    """Hints that are passed over where they do not fit."""


NO_HINTS = Hints()
