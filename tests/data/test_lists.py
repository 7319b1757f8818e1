import csv
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unconfound.console import UnconfoundWarning
from unconfound.data.cells import from_spreadsheet_safe, spreadsheet_safe
from unconfound.data.lists import read_list, read_paths
from unconfound.errors import UnconfoundError

ROWS = "img/é.jpg,NA\nimg/b.png,007\n"
CLEAN = "path,label\n" + ROWS


@pytest.fixture
def written(tmp_path):
    def write(content):
        (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "a.csv"

    return write


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", delimiter) for delimiter in (",", ";", "\t", " , ")),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",,\n", "\n\n,\n")),
        CLEAN.replace("/", "\\"),
        " File Name ,CLASS\n" + ROWS,
        "Images\nMade by Ann; final, really\n\n" + CLEAN,
        CLEAN.replace("NA\n", "NA\npath,label\n# a remark\n"),
        ',class,filename\n0,"NA",img/é.jpg\n1,007,img/b.png',
        ROWS,
        ROWS.replace(",", " "),
    ],
)
def test_every_form_reads_like_the_clean_one(written, tmp_path, content):
    listing = read_list(written(content))
    assert listing.paths == [tmp_path / "img/é.jpg", tmp_path / "img/b.png"]
    assert (listing.labels, listing.groups, listing.splits) == (["NA", "007"], None, None)


@pytest.mark.parametrize("splits", [("Training", "VALID"), ("0", "1")])
def test_groups_and_splits(written, splits):
    listing = read_list(written("path,y,domain,split\n/a.jpg,x,n,{}\nb.jpg,x,,{}".format(*splits)))
    assert listing.paths[0] == Path("/a.jpg")
    assert (listing.groups, listing.splits) == (["n", "(none)"], ["train", "val"])


def test_finds_files_that_are_spelled_otherwise_on_disk(written, tmp_path):
    (tmp_path / "Img").mkdir()
    (tmp_path / "Img/e\u0301.JPG").write_text("found")
    assert read_paths(written(CLEAN))[0].read_text() == "found"


def test_paths_fall_back_to_the_working_folder(written, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/b.png").touch()
    monkeypatch.chdir(tmp_path / "work")
    assert read_paths(written("path\nb.png")) == [Path("b.png")]


def test_paths_are_read_whatever_the_other_columns_hold(written, tmp_path):
    assert read_paths(written("path,label,split\nb.png,,?")) == [tmp_path / "b.png"]
    assert read_paths(written("b, c.png\na.png")) == [tmp_path / "b, c.png", tmp_path / "a.png"]


def test_doubtful_rows_are_warned_of(written):
    with pytest.warns(UnconfoundWarning, match="1 test row"):
        assert read_list(written("path,label,set\na.png,x,train\nb.png,,test")).labels == ["x"]
    with pytest.warns(UnconfoundWarning, match="Cat and cat"):
        read_list(written("path,label\na.png,cat\nb.png,Cat"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column of image paths"),
        ("path,label\n", "lists no images"),
        ("path,kind\na.png,x", "no label column"),
        ("path,label,Label\na.png,x,y", "more than one label"),
        (CLEAN + "c.png,\n", "no label on line 4"),
        (CLEAN + ",x\n", "no path on line 4"),
        (CLEAN + "c.png,big, red\n", "Line 4 .* 3 cells"),
        (CLEAN + 'c.png,"x\nd.png,y\n', "line 4 never ends"),
        ("path,label,split\na.png,x,trian", "'trian' on line 2"),
        (b"PK\x03\x04", "Save a spreadsheet as CSV"),
    ],
)
def test_faults_are_named(written, content, message):
    with pytest.raises(UnconfoundError, match=message):
        read_list(written(content))


@given(st.text("'=+-@\t\ra"))
def test_safe_cells_hold_no_formula_and_can_be_undone(text):
    assert not spreadsheet_safe(text).startswith(tuple("=+-@\t\r"))
    assert from_spreadsheet_safe(spreadsheet_safe(text)) == text


@given(
    names=st.lists(st.text("'=-@,;\"é1", min_size=1), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_written_names_come_back(tmp_path, names, delimiter, encoding):
    with (tmp_path / "a.csv").open("w", encoding=encoding, newline="") as file:
        rows = [(spreadsheet_safe(f"{name}.png"), spreadsheet_safe(name)) for name in names]
        csv.writer(file, delimiter=delimiter).writerows([("path", "label"), *rows])
    listing = read_list(tmp_path / "a.csv")
    assert listing.labels == names
    assert listing.paths == [tmp_path / f"{name}.png" for name in names]


PIECES = ["path", "label", "split", "test", "a.png", "x" * 300, *',;\t\n\r"\\/ #\0é']


@pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")
@given(
    start=st.sampled_from([b"", b"path,label\n", b"a.png,x\n", b"\xff\xfe"]),
    rest=st.binary() | st.lists(st.sampled_from(PIECES)).map(lambda some: "".join(some).encode()),
)
def test_any_bytes_give_a_listing_or_our_error(written, start, rest):
    with suppress(UnconfoundError):
        listing = read_list(written(start + rest))
        assert len(listing.paths) == len(listing.labels) > 0
        assert all(listing.labels)
