import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_data import read_as_lists

from unconfound.console import UnconfoundWarning, verbosity
from unconfound.data.hints import Hints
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
        ("bus car train", "bus car train", None, None),
        ("control test", "control test", None, None),
        ("bus/city train/diesel train/steam", "bus train train", None, None),
        ("cup test_tube train_station", "cup test_tube train_station", None, None),
        ("cat/part_1 cat/part_2 dog/part_1", "cat cat dog", None, None),
        ("bus/batch1 train/batch1 train/batch2", "bus train train", None, None),
        ("cat/2024-01-02 cat/2024-01-03 dog/2024-01-02", "cat cat dog", None, None),
        ("cat/indoor cat/outdoor dog/indoor", "cat cat dog", "indoor outdoor indoor", None),
        ("site_1/a site_1/b site_2/a", "a b a", "site_1 site_1 site_2", None),
        ("fold1/a fold1/b fold2/a", "a b a", None, None),
        ("trainval/a trainval/b test/a", "a b a", None, "train train test"),
        ("photo/a photo/b test/a", "a b a", "photo photo (none)", "train train test"),
        ("art/Cat art/Dog photo/cat photo/dog", "Cat Dog Cat Dog", "art art photo photo", None),
        ("a/b/cat a/b/dog", "cat dog", None, None),
        (
            "seg_train/seg_train/a seg_train/seg_train/b seg_test/a",
            "a b a",
            None,
            "train train test",
        ),
        ("train/a train/b holdout/a holdout/b", "a b a b", None, "train train test test"),
        ("train2017/a train2017/b val2017/B", "a b b", None, "train train val"),
        ("a b test/a", "a b a", None, "train train test"),
        (
            "art/a/train art/b/train web/a/train web/b/val",
            "a b a b",
            "art art web web",
            "train train train val",
        ),
        ("invalid valid", "invalid valid", None, None),
        ("cat/manx cat/tabby dog/pug", "cat cat dog", None, None),
        ("cat/images dog/images", "cat dog", None, None),
        ("art/cat art/dog photo/cat", "cat dog cat", "art art photo", None),
        ("art/cat art/dog", "cat dog", None, None),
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
    listing = read_as_lists(with_images(tmp_path, folders))
    assert listing.labels == labels.split()
    assert listing.groups == (groups and groups.split())
    assert listing.splits == (splits and splits.split())


@pytest.mark.parametrize(
    "pool",
    ["test", "test/unknown", "test/test", "unlabeled/x", "seg_pred", "new_photos", "outside/cat"],
)
def test_a_pool_beside_the_training_split_is_never_a_class(tmp_path, pool):
    with pytest.warns(UnconfoundWarning, match=f"1 image.*{pool}"):
        listing = read_as_lists(with_images(tmp_path, f"train/cat train/dog {pool}"))
    assert (listing.labels, listing.splits) == (["cat", "dog"], ["train", "train"])


@pytest.mark.parametrize("pool", ["test", "test1", "Unlabelled", "to_predict"])
def test_a_pool_beside_class_folders_is_never_a_class(tmp_path, pool):
    with pytest.warns(UnconfoundWarning, match=f"1 image.*{pool}"):
        assert read_as_lists(with_images(tmp_path, f"cat dog {pool}")).labels == ["cat", "dog"]


@pytest.mark.parametrize(
    ("folders", "levels", "labels"),
    [
        ("test train", "class", "test train"),
        ("bus test train", "class", "bus test train"),
        ("cat/000 cat/001 dog/000", "class", "cat cat dog"),
        ("cat/young cat/old dog/young", "class", "cat cat dog"),
        ("train_station/north train_station/south zoo", "class", "train_station train_station zoo"),
        ("patient_1_node_0 patient_2_node_1", "class", "patient_1_node_0 patient_2_node_1"),
        ("hospital_a hospital_b", "class", "hospital_a hospital_b"),
        ("fold1 fold2", "class", "fold1 fold2"),
        ("cat dog images", "class", "cat dog images"),
        ("cat dog valid", "class", "cat dog valid"),
        ("cat/000 cat/001 dog/000", "domain/class", "000 001 000"),
    ],
)
def test_two_readings_name_the_flag_that_chooses(tmp_path, folders, levels, labels):
    with pytest.raises(UnconfoundError, match=f"--levels {levels}"):
        read_as_lists(with_images(tmp_path, folders))
    assert read_as_lists(tmp_path, Hints(levels=levels)).labels == labels.split()


def test_folders_can_name_subjects(tmp_path):
    with_images(tmp_path, "a/ill/ann a/ill/bob a/well/cy b/ill/patient_1 b/well/patient_2")
    listing = read_as_lists(tmp_path / "a", Hints(levels="class/subject"))
    assert (listing.labels, listing.subjects) == (["ill", "ill", "well"], ["ann", "bob", "cy"])
    assert read_as_lists(tmp_path / "b").subjects == ["patient_1", "patient_2"]


def test_a_file_labels_the_flat_test_folder_beside_class_folders(tmp_path):
    (with_images(tmp_path, "train/cat train/dog test") / "test.csv").write_text("id,label\na,dog")
    listing = read_as_lists(tmp_path)
    assert (listing.labels, listing.splits) == (["cat", "dog", "dog"], ["train", "train", "test"])


def test_a_folder_that_a_file_divides_into_classes_is_no_class(tmp_path):
    make(tmp_path, ["shots/1.jpg", "shots/2.jpg", "later/3.jpg"])
    (tmp_path / "data.csv").write_text("id,label\n1,cat\n2,dog")
    with pytest.warns(UnconfoundWarning, match="1 image.* that no label file labels"):
        assert read_as_lists(tmp_path).labels == ["cat", "dog"]


def test_other_metadata_beside_class_folders_only_adds_subjects(tmp_path):
    metadata = with_images(tmp_path, "cat dog") / "metadata.csv"
    metadata.write_text("file_name,text\ncat/a.jpg,asleep\ndog/a.jpg,asleep")
    assert read_as_lists(tmp_path).labels == ["cat", "dog"]
    metadata.write_text("file_name,owner\ncat/a.jpg,ann\ndog/a.jpg,bob")
    listing = read_as_lists(tmp_path, Hints(subject_column="owner"))
    assert (listing.labels, listing.subjects) == (["cat", "dog"], ["ann", "bob"])


def test_a_label_file_must_agree_with_class_folders(tmp_path):
    with_images(tmp_path, "cat dog")
    (tmp_path / "labels.csv").write_text("path,label,patient\ncat/a.jpg,0,p\ndog/a.jpg,1,q")
    listing = read_as_lists(tmp_path)
    assert (listing.labels, listing.subjects) == (["cat", "dog"], ["p", "q"])
    (tmp_path / "labels.csv").write_text("path,label\ncat/a.jpg,dog\ndog/a.jpg,cat")
    with pytest.raises(UnconfoundError, match=r"--layout class-folders: .*\n.*label-files"):
        read_as_lists(tmp_path)
    assert read_as_lists(tmp_path, Hints(layout="label-files")).labels == ["dog", "cat"]
    assert read_as_lists(tmp_path, Hints(layout="class-folders")).labels == ["cat", "dog"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\na,x,y", "no label column"),
        ("id,label\na,x\na,y", "two labels"),
        ("node,tumor" + "\n1,0\n2,1" * 3, "no column of image paths.*--layout class-folders"),
        ('id,label\na,"x', "never ends"),
        ("id,tumor\na,0\nb,1\nc,0\nd,1", "different ways"),
    ],
)
def test_a_faulty_label_file_is_not_passed_over_for_folder_names(tmp_path, text, message):
    make(tmp_path, ["ann/a.jpg", "ann/b.jpg", "bob/c.jpg", "bob/d.jpg"])
    (tmp_path / "train.csv").write_text(text)
    with pytest.raises(UnconfoundError, match=message):
        read_as_lists(tmp_path)
    assert read_as_lists(tmp_path, Hints(layout="class-folders")).labels[0] == "ann"


def test_the_lists_or_folders_of_several_folds_are_not_merged(tmp_path):
    make(tmp_path / "a", ["images/1.jpg", "images/2.jpg"])
    (tmp_path / "a/labels.csv").write_text("path,label\nimages/1.jpg,c1\nimages/2.jpg,c2")
    for name, row in {"train_0": 1, "test_0": 2, "train_1": 2, "test_1": 1}.items():
        (tmp_path / f"a/{name}.csv").write_text(f"path,label\nimages/{row}.jpg,c{row}")
    with_images(tmp_path / "b", "fold1/train/x fold1/val/y fold2/train/y fold2/val/x")
    for data in "ab":
        with pytest.raises(UnconfoundError, match="folds"):
            read_as_lists(tmp_path / data)


def test_a_table_without_labels_adds_attributes_to_class_folders(tmp_path):
    (with_images(tmp_path, "cat dog") / "info.csv").write_text(
        "file,site\ncat/a.jpg,n\ndog/a.jpg,n"
    )
    listing = read_as_lists(tmp_path)
    assert (listing.labels, listing.attributes) == (["cat", "dog"], {"site": ["n", "n"]})


def test_what_was_read_is_said_with_every_kind_of_file_left_out(tmp_path, capsys):
    make(tmp_path, ["train/fox/a.xyz", "train/fox/b.xyz", "train/cat/scan", "notes.txt", ".x.png"])
    with verbosity(True):
        read_as_lists(with_images(tmp_path, "train/cat train/dog val/cat test"))
    assert capsys.readouterr().err.replace(str(tmp_path), "D").replace("\\", "/").splitlines() == [
        "Read 3 images from D as class folders.",
        "  2 classes: cat (2), dog (1)",
        "  Splits: train (2), val (1)",
        "warning: Leaving out 1 image(s) in no class folder, such as D/test/a.jpg.",
        "warning: Leaving out 2 .xyz file(s) in no known image format, such as D/train/fox/a.xyz.",
        "  Leaving out 1 .txt file(s), such as D/notes.txt.",
        "warning: Leaving out 1 file(s) without an extension in no known image format, "
        "such as D/train/cat/scan.",
        "  Leaving out 1 hidden or system file(s) or folder(s), such as D/.x.png.",
    ]


@pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")
def test_clutter_is_ignored(tmp_path):
    clutter = ["cat/._a.jpg", "cat/Thumbs.db", "__MACOSX/cat/a.jpg", ".git/a.png", "empty/a.txt"]
    make(tmp_path, [*clutter, "cat/a.JPG", "dog/b.heic", "dog/notes"])
    (tmp_path / "dog/c").write_bytes(b"\x89PNG\r\n")
    assert [path.name for path in read_as_lists(tmp_path).paths] == ["a.JPG", "b.heic", "c"]


def test_links_are_followed_once_and_never_in_circles(tmp_path):
    root = with_images(tmp_path, "data/cat elsewhere") / "data"
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "alias").symlink_to(root / "cat")
    (root / "cat/loop").symlink_to(root)
    (root / "cat/up").symlink_to(tmp_path)
    (root / "cat/self").symlink_to("self")
    with pytest.warns(UnconfoundWarning, match="link is broken"):
        assert read_as_lists(root).labels == ["cat", "dog"]


@pytest.mark.parametrize(("files", "message"), [([], "no images"), (["a.png"], "no labels")])
def test_folders_without_classes_are_explained(tmp_path, files, message):
    with pytest.raises(UnconfoundError, match=message):
        read_as_lists(make(tmp_path, files))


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
            listing = read_as_lists(root)
        except UnconfoundError:
            return
        visible = {root.joinpath(*folder, "a.png") for folder in folders if ".hid" not in folder}
        assert set(listing.paths) <= set(find_images(root)) == visible
        assert len(set(listing.paths)) == len(listing.paths) > 0
        for path, label in zip(listing.paths, listing.labels, strict=True):
            assert label in path.relative_to(root).parent.parts
