"""Just past each limit, data is refused in a few words and little memory."""

import tracemalloc
import zipfile

import pytest
from made_up_data import read_as_lists

from unconfound.data import limits
from unconfound.errors import UnconfoundError

START = "path,label,notes\n"


def large_list(file):
    with file.open("wb") as stream:
        stream.truncate(limits.LIMITS["MB"] * 2**20 + 1)


def large_workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.getinfo("xl/workbook.xml").file_size = limits.LIMITS["MB"] * 2**20 + 1


def many_lines(file):
    file.write_bytes(b"a\n" * (limits.LIMITS["rows"] + 1))


def many_cells(file):
    header = "path," + ",".join(f"c{n}" for n in range(19_999))
    file.write_text(header + "\na.png,1" * (limits.LIMITS["cells"] // 20_000 + 1))


def long_line(file, over=1):
    file.write_text(START + "a.png,x,".ljust(limits.LONGEST_LINE + over, "n") + "\nb.png,y\n")


def long_label(file, over=1):
    file.write_text(START + "a.png," + "x" * (limits.LONGEST_NAME + over))


def many_classes(file):
    file.write_text(START + "".join(f"{n}.png,c{n}\n" for n in range(limits.LIMITS["classes"] + 1)))


def deep_folders(folder, over=1):
    deepest = folder.joinpath(*"d" * (limits.DEEPEST_FOLDER + over))
    deepest.mkdir(parents=True)
    (deepest / "a.png").touch()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (large_list, "more than 256 MB"),
        (large_workbook, "more than 256 MB"),
        (many_lines, "more than 5,000,000 rows"),
        (many_cells, "more than 100,000,000 cells"),
        (long_line, "Line 2 .* longer than 1,048,576 characters"),
        (long_label, "more than 255 characters on line 2"),
        (many_classes, "more than 25,000 classes"),
        (deep_folders, "more than 50 levels"),
    ],
)
def test_past_the_limit(tmp_path, write, message):
    write(tmp_path / "data")
    tracemalloc.start()
    try:
        with pytest.raises(UnconfoundError, match=message) as refusal:
            read_as_lists(tmp_path / "data")
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()
    assert len(str(refusal.value).replace(str(tmp_path), "")) < 200


@pytest.mark.parametrize("write", [long_line, long_label, deep_folders])
def test_at_the_limit(tmp_path, write):
    write(tmp_path / "data", over=0)
    assert read_as_lists(tmp_path / "data").paths[0].name == "a.png"
