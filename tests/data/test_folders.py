import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unconfound.console import UnconfoundWarning
from unconfound.data.folders import read_folder
from unconfound.data.walk import find_images
from unconfound.errors import UnconfoundError


def make(root, files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def with_images(root, folders):
    return make(root, [f"{folder}/a.jpg" for folder in folders.split()])


@pytest.mark.parametrize(
    ("folders", "labels", "groups", "splits"),
    [
        ("007 1", "007 1", None, None),
        ("cafe\u0301 dog", "caf\u00e9 dog", None, None),
        ("bus test train", "bus test train", None, None),
        ("invalid valid", "invalid valid", None, None),
        ("cat/manx cat/tabby dog/pug", "cat cat dog", None, None),
        ("cat/images dog/images", "cat dog", None, None),
        ("art/cat art/dog photo/cat", "cat dog cat", "art art photo", None),
        ("art/cat art/dog", "cat dog", "art art", None),
        ("zip/art/cat zip/art/dog zip/photo/cat", "cat dog cat", "art art photo", None),
        ("Train/cat Train/dog VALID/cat test/dog", "cat dog cat dog", None, "train train val test"),
        ("zip/train/cat zip/train/dog zip/test/dog", "cat dog dog", None, "train train test"),
        ("cat/train cat/test dog/train", "cat dog cat", None, "train train test"),
        ("train/a/x train/a/y test/b/x", "x y x", "a a b", "train train test"),
        ("a/train/x a/train/y b/test/x", "x y x", "a a b", "train train test"),
        ("train/x train/y test/b/x", "x y x", "(none) (none) b", "train train test"),
    ],
)
def test_layouts(tmp_path, folders, labels, groups, splits):
    listing = read_folder(with_images(tmp_path, folders))
    assert listing.labels == labels.split()
    assert listing.groups == (groups and groups.split())
    assert listing.splits == (splits and splits.split())


def test_clutter_is_ignored(tmp_path):
    clutter = ["cat/._a.jpg", "cat/Thumbs.db", "__MACOSX/cat/a.jpg", ".git/a.png", "empty/a.txt"]
    make(tmp_path, [*clutter, "cat/a.JPG", "dog/b.heic", "dog/notes"])
    (tmp_path / "dog/c").write_bytes(b"\x89PNG\r\n")
    assert [path.name for path in read_folder(tmp_path).paths] == ["a.JPG", "b.heic", "c"]


def test_links_are_followed_once_and_never_in_circles(tmp_path):
    root = with_images(tmp_path, "data/cat elsewhere") / "data"
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "alias").symlink_to(root / "cat")
    (root / "cat/loop").symlink_to(root)
    (root / "cat/up").symlink_to(tmp_path)
    (root / "cat/self").symlink_to("self")
    with pytest.warns(UnconfoundWarning, match="link is broken"):
        assert read_folder(root).labels == ["cat", "dog"]


def test_unlabelled_test_images_are_left_out(tmp_path):
    with pytest.warns(UnconfoundWarning, match="1 image"):
        listing = read_folder(with_images(tmp_path, "train/cat train/dog test"))
    assert listing.splits == ["train", "train"]


@pytest.mark.parametrize(("files", "message"), [([], "no images"), (["a.png"], "no labels")])
def test_folders_without_classes_are_explained(tmp_path, files, message):
    with pytest.raises(UnconfoundError, match=message):
        read_folder(make(tmp_path, files))


@pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")
@given(
    st.lists(
        st.lists(st.sampled_from(["train", "Test", "val", "a", "b", "é", ".hid"]), max_size=4),
        max_size=8,
    )
)
def test_any_tree_gives_labels_from_its_folders_or_our_error(folders):
    with tempfile.TemporaryDirectory() as name:
        root = make(Path(name), [Path(*folder, "a.png") for folder in folders])
        try:
            listing = read_folder(root)
        except UnconfoundError:
            return
        visible = {root.joinpath(*folder, "a.png") for folder in folders if ".hid" not in folder}
        assert set(listing.paths) <= set(find_images(root)) == visible
        assert len(set(listing.paths)) == len(listing.paths) > 0
        for path, label in zip(listing.paths, listing.labels, strict=True):
            assert label in path.relative_to(root).parent.parts
