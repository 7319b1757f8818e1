"""How surface.txt was made: this file, with a release's src/ and this tests/ on PYTHONPATH.

Of all that the release offers, it pins the names that its docs show.
"""

import re
import tempfile
from pathlib import Path

from released import surface
from released.released_inputs import HERE

import unconfound

RELEASE = Path(unconfound.__file__).parents[2]
# The pages that speak of a subject. Any other subject may be named on any page.
PAGES = {
    "unconfound.methods.": "extending",
    "unconfound.cues.": "cues",
    "unconfound.benchmarks.": "datasets commands",
    "json model.json": "model-format",
    "json record_": "model-format",
    "json audit": "commands cues labels-and-slices photos",
    "json evaluate": "commands reports",
    "json check": "check labels-and-slices",
    "json explain": "explain",
    "json bench": "commands",
    "json methods": "commands",
}


def shown_for(subject):
    """The words of the docs' code and tables."""
    pages = next((pages for start, pages in PAGES.items() if subject.startswith(start)), "*")
    text = "".join(
        path.read_text() for page in pages.split() for path in RELEASE.glob(f"docs/{page}.md")
    )
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    words = set(re.findall(r"[\w-]+", code)) | set(re.findall(r"[\w.-]+", code))
    return words | {word[2:].replace("-", "_") for word in words if word.startswith("--")}


def documented(subject, words, found):
    shown = shown_for(subject)
    if subject.endswith((" exports", " is", " requires")) or subject.startswith("csv"):
        return words
    if subject.startswith("json"):
        paths = {word for word in words if not word.endswith(":null")}
        paths = {p for p in paths if set(re.findall(r"\w+", p.partition(":")[0])) <= shown}
        # A value's path implies those of its containers.
        return paths - {
            path[: end.start()] for path in paths for end in re.finditer(r"[.:\[]", path)
        }
    if subject.endswith(" takes"):
        shown |= {"*", "**"} | found[subject.replace(" takes", " requires")]
        if subject.split(".")[-1][0].isupper():  # The docs give a class's later fields by name.
            words = {word for word in words if not re.search(r"@[1-9]", word)}
    return {word for word in words if re.split("[@=]", word)[0] in shown}


def is_shown(subject):
    """Not a member, method or benchmark that the docs pass over."""
    first, *rest = subject.split()
    if first in ("method", "benchmark") and len(rest) == 2:
        return rest[0] in shown_for(subject)
    owner, _, member = first.rpartition(".")
    return not owner.rpartition(".")[2][:1].isupper() or member in shown_for(subject)


def main(scratch):
    found = surface.python_surface() | surface.command_surface() | surface.name_surface()
    found |= surface.output_surface(scratch)
    lines = []
    for subject in filter(is_shown, found):
        words = documented(subject, found[subject], found)
        if words or subject.endswith(" requires"):
            lines.append(f"{subject} = {' '.join(sorted(words)) or '-'}\n")
    (HERE / "surface.txt").write_text("".join(lines))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
