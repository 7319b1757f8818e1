"""What the user says about how to read labelled data. Each field is a flag and a keyword."""

import shlex
from dataclasses import asdict, dataclass, replace
from typing import Any

from unconfound.errors import UnconfoundError

NO_COLUMN = "none"
_CHOICES = {"task": ("classes", "labels", "number"), "layout": ("class-folders", "label-files")}


@dataclass(frozen=True, kw_only=True)
class Hints:
    """Whatever is left as None is worked out from the data.

    Args:
        task: classes (one for each image), labels (any number of them) or number.
        layout: class-folders or label-files, where a folder can be read as either.
        levels: What each level of folders names, as in domain/class or split/skip/class/subject.
        image_folder: The folder that a list's paths or ids start from.
        path_column: The column of image paths or ids.
        label_column: The column of labels, or several columns of 0 and 1, as in A,B,C.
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

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise UnconfoundError(
                    f"There is no {name} '{value}'. Choose from: {', '.join(choices)}."
                )

    def columns(self) -> dict[str, str]:
        """The headings that were given, by role."""
        return {
            name.removesuffix("_column"): str(value)
            for name, value in self.arguments().items()
            if name.endswith("_column")
        }

    def arguments(self) -> dict[str, Any]:
        """Those that were given, as keyword arguments."""
        return {name: value for name, value in asdict(self).items() if value is not None}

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
