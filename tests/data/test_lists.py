import csv
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_data import read_as_lists

from unconfound.console import UnconfoundWarning
from unconfound.data.cells import from_spreadsheet_safe, spreadsheet_safe
from unconfound.data.hints import Hints
from unconfound.data.lists import read_list, read_paths
from unconfound.data.tables import decode_text
from unconfound.errors import UnconfoundError

ROWS = "img/é.jpg,NA\nimg/b.png,007\n"
CLEAN = "path,label\n" + ROWS


def table(header, *rows):
    """The first column holds 0.png, 1.png and so on."""
    return "\n".join([header, *(f"{number}.png,{row}" for number, row in enumerate(rows))])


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
        "path label\n" + ROWS.replace(",", "  "),
        "NA\timg/é.jpg\n007\timg/b.png",
        "Bild;Art\n" + ROWS.replace(",", ";"),
        "image_id,x,y,diagnosis\nimg/é.jpg,1,2,NA\nimg/b.png,3,2,007",
        "filename, 007, NA\nimg/é.jpg, 0, 1\nimg/b.png, 1, 0",
        "filename,007,NA\nimg/é.jpg,0.00E+00,1.00E+00\nimg/b.png,1e+00,0.0",
        "path,labels\nimg/é.jpg,['NA']\nimg/b.png,['007']",
        pytest.param(
            f'path,label,notes\nimg/é.jpg,NA,"{"a, b" * 60_000}\n"\nimg/b.png,007', id="notes"
        ),
        '{"file_name": "img/é.jpg", "label": "NA"}\n{"file_name": "img/b.png", "label": "007"}',
        json.dumps({"img/é.jpg": "NA", "img/b.png": "007"}),
        json.dumps({"NA": ["img/é.jpg"], "007": ["img/b.png"]}),
        json.dumps({"labels": [["img/é.jpg", "NA"], ["img/b.png", "007"]]}),
        json.dumps(
            {"path": {"0": "img/é.jpg", "1": "img/b.png"}, "label": {"0": "NA", "1": "007"}}
        ),
        json.dumps([{"image": {"path": p}, "class": [c]} for p, c in csv.reader(ROWS.split())]),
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


@pytest.mark.parametrize(
    ("heading", "cells", "splits"),
    [
        ("is_valid", "False False True", "train train val"),
        ("is_training_image", "1 0 1", "train test train"),
        ("Usage", "Training PublicTest holdout", "train test test"),
        ("anything", "train val train", "train val train"),
        ("split", "0.0 1.0 2.0", "train val test"),
        ("vehicle", "train bus car", ""),
        ("valid", "1 1 1", ""),
    ],
)
def test_columns_that_mark_splits(written, heading, cells, splits):
    rows = [f"cat,{cell}" for cell in cells.split()]
    assert read_list(written(table(f"path,label,{heading}", *rows))).splits == (
        splits.split() or None
    )


@pytest.mark.parametrize(
    ("header", "rows", "labels"),
    [
        ("path,label", ["0", "1.0", "0.0", "1"], ["0", "1", "0", "1"]),
        ("path,label", ["hot dog", "dog", "hot pot"], ["hot dog", "dog", "hot pot"]),
        ("path,y,place", ["0,1", "1,0"], ["0", "1"]),
        ("path,bus,train,is_valid", ["1,0,0", "0,1,0", "0,1,1"], ["bus", "train", "train"]),
        ("path,species,male,female", ["cat,0,1", "dog,1,0"], ["cat", "dog"]),
    ],
)
def test_labels_that_could_be_mistaken(written, header, rows, labels):
    assert read_as_lists(written(table(header, *rows))).labels == labels


def test_hints_choose_columns_and_the_encoding(written):
    text = table("scan,label,вид,site,who,set", "a,кошка,n,p1,A", "b,собака,s,NA,B")
    hints = Hints(
        path_column="scan",
        label_column="Вид",
        group_column="site",
        subject_column="who",
        split_column="none",
        encoding="cp1251",
    )
    listing = read_list(written(text.encode("cp1251")), hints)
    assert (listing.labels, listing.groups) == (["кошка", "собака"], ["n", "s"])
    assert (listing.subjects, listing.splits) == (["p1", "NA"], None)
    with pytest.raises(UnconfoundError, match=r"no column 'kind'. Its columns are: path, label"):
        read_list(written(CLEAN), Hints(label_column="kind"))
    assert read_list(written(CLEAN), Hints(label_column="kind").where_they_fit()).labels[0] == "NA"


def test_a_partly_labelled_list_of_predictions(written, tmp_path):
    text = table("path,label,confidence,p(a),p(b)", "a,0.9,0.9,0.1", ",0.5,0.5,0.5", "b,,0.6,0.4")
    listing = read_list(written(text), partly_labelled=True)
    assert listing.labels == ["a", "b"]
    assert listing.left_out["that have no label"] == [tmp_path / "1.png"]


@given(st.lists(st.text(st.characters(exclude_categories=["C"]), min_size=1), min_size=1))
def test_utf_8_is_never_taken_for_another_encoding(names):
    text = table("path,label", *names)
    assert decode_text(Path(), text.encode(), None)[0] == text


def test_escapes_in_ascii_json_are_not_taken_for_another_encoding(written):
    assert read_list(written(json.dumps({"a.png": "猫", "b.png": "犬"}))).labels == ["猫", "犬"]


def test_workbooks(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me first"])
    for name, rows in {"train": [["a.png", 1], ["b.png", 2.0]], "test": [["c.png", 1]]}.items():
        sheet = book.create_sheet(name)
        for row in [["Our images"], [], ["File", "Class"], *rows]:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    listing = read_list(tmp_path / "a.xlsx")
    assert (listing.labels, listing.splits) == (["1", "2", "1"], ["train", "train", "test"])
    book["test"].title = "old"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UnconfoundError, match="several sheets: train, old"):
        read_list(tmp_path / "a.xlsx")


def test_ids_find_their_images_beside_the_list(written, tmp_path):
    for name in (
        "train/007.png",
        "train/8.jpg",
        "test/007.png",
        "masks/007.png",
        "x/9.png",
        "y/9.png",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = [tmp_path / "train/007.png", tmp_path / "train/8.jpg"]
    for rows in ("007,a\n8,b", "7,a\n8,b", "train/007,a\ntrain/8,b", "007.png,a\n8.jpg,b"):
        assert read_list(written(f"id,label\n{rows}")).paths == found
    with pytest.raises(UnconfoundError, match=r"'9' could be .*x.* or .*y.*--image-folder"):
        read_list(written("id,label\n9,a"))
    assert read_list(written("id,label\n9,a"), Hints(image_folder="y")).paths == [
        tmp_path / "y/9.png"
    ]


def test_paths_and_labels_with_spaces(written, tmp_path):
    listing = read_list(written("my shot 1.png great dane\nb.png 0"))
    assert (listing.paths[0], listing.labels) == (tmp_path / "my shot 1.png", ["great dane", "0"])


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


def test_only_test_rows_may_lack_a_class(written):
    with pytest.warns(UnconfoundWarning, match="1 image.* no label.*, such as .*b.png"):
        assert read_as_lists(written("path,label,set\na.png,x,train\nb.png,,test")).labels == ["x"]


def test_repeated_rows_count_once(written):
    listing = read_list(written("path,x,y,Target\na.png,1,2,1\nb.png,,,0\na.png,5,6,1"))
    assert ([path.name for path in listing.paths], listing.labels) == (
        ["a.png", "b.png"],
        ["1", "0"],
    )


def test_four_columns_with_spaces(written, tmp_path):
    file = written("900 a.png negative north\n901 b.png positive south")
    with pytest.raises(UnconfoundError, match=r"3 \(negative\), 4 \(north\).*--label-column"):
        read_list(file)
    listing = read_list(file, Hints(label_column="3"))
    assert (listing.paths[1], listing.labels) == (tmp_path / "b.png", ["negative", "positive"])


def test_fiftyone_export(tmp_path):
    (tmp_path / "data").mkdir()
    for stem in ("000", "001", "002"):
        (tmp_path / f"data/{stem}.jpg").touch()
    labels = {"000": 1, "001": {"label": 0, "confidence": 0.5}, "002": "ring"}
    (tmp_path / "labels.json").write_text(
        json.dumps({"classes": ["ring", "bar"], "labels": labels})
    )
    assert read_as_lists(tmp_path).labels == ["bar", "ring", "ring"]


def test_merged_cells_are_filled_and_uncalculated_formulas_refused(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["path", "label", "patient"], ["a.png", "x", "p1"], ["b.png", "y"]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "a.xlsx")
    assert read_list(tmp_path / "a.xlsx").subjects == ["p1", "p1"]
    book.active.append(["c.png", "x", "=LEFT(A4,1)"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UnconfoundError, match=r"cell C4 .* never calculated.* save it"):
        read_list(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no images"),
        (CLEAN + "c.png,x\0", "line 4 has the control character"),
        (CLEAN + "c.png,#N/A", "no label on line 4"),
        (table("path,text", *(f"a view of {n}" for n in range(11))), "no label column"),
        (table("path,cat,dog", *["1,0", "0,1"] * 3, "0,?"), r"'dog' .* but has '\?' on line 8"),
        (table("path,label,is_valid", *["a,0"] * 6, "b,?"), "'is_valid' .* on line 8"),
        ("path,label\n", "lists no images"),
        ("path,kind,size\na.png,x,3", "no label column.*--label-column"),
        ("one,two\n3,4", "no column of image paths"),
        (table("path,y,species", "0,cat", "0,dog"), "'y' .* or in 'species' .*--label-column"),
        (table("path,label", "cat", "dog", "dog cat"), "'dog cat' on line 4 .*--task labels"),
        (table("path,label", "cat", "Cat"), "'Cat' and 'cat' look alike"),
        (table("path,width[x,y],tumor", "1,0.14,1", "2,0.17,0"), "no label column"),
        (table("path,kind,a,b", "x,1,0", "y,0,1"), "no label column"),
        (CLEAN + "img/b.png,cat\n", "two labels: '007' on line 3 .* 'cat' on line 4"),
        (table("path,label", '"cat', "dog", 'cat"', "dog"), "line 2 runs on over the rows"),
        (table("path,label,note", 'cat,"5', "dog,", 'cat,6"'), "line 2 runs on over the rows"),
        (table("path,label", "猫", "犬").encode("shift-jis"), "--encoding"),
        (table("path,label", "кошка", "собака").encode("cp1251"), "--encoding"),
        ('[{"path": "a.png",}]', "not valid JSON on line 1"),
        ('{"images": [], "annotations": []}', "COCO"),
        (table("path,label,Label", "x,y", "x,z"), "labels .* could be in"),
        (CLEAN + "c.png,\n", "no label on line 4"),
        (CLEAN + ",x\n", "no path on line 4"),
        (CLEAN + "c.png,big, red\n", "3 cells under 2 headings on line 4"),
        (CLEAN + 'c.png,"x\nd.png,y\n', "line 4 never ends"),
        ("path,label,split\na.png,x,trian", "'trian' on line 2"),
        (b"PK\x03\x04", "Save a spreadsheet as CSV"),
    ],
)
def test_faults_are_named(written, content, message):
    with pytest.raises(UnconfoundError, match=message):
        read_as_lists(written(content))


@given(st.text("'=+-@\t\ra"))
def test_safe_cells_hold_no_formula_and_can_be_undone(text):
    assert not spreadsheet_safe(text).startswith(tuple("=+-@\t\r"))
    assert from_spreadsheet_safe(spreadsheet_safe(text)) == text


@given(
    names=st.lists(st.text("'=-@,;\"é1", min_size=1), min_size=1, max_size=5, unique=True),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_written_names_come_back(tmp_path, names, delimiter, encoding):
    with (tmp_path / "a.csv").open("w", encoding=encoding, newline="") as file:
        rows = [(spreadsheet_safe(f"{name}.png"), spreadsheet_safe(name)) for name in names]
        csv.writer(file, delimiter=delimiter).writerows([("path", "label"), *rows])
    listing = read_list(tmp_path / "a.csv", Hints(task="classes"))  # `a;b` is one class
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
        assert "" not in listing.labels
