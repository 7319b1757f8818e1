import os

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from unconfound.console import UnconfoundWarning
from unconfound.data.checking import find_bad, readable, without_bad
from unconfound.data.decoding import decode
from unconfound.data.reading import read_labelled, read_unlabelled
from unconfound.data.sources import ArrayImages, FileImages, PilImages, join
from unconfound.errors import UnconfoundError

SIZE = (60, 64)
STACK = np.random.default_rng(0).integers(0, 256, (4, *SIZE, 3), dtype=np.uint8)
TENSOR = torch.from_numpy(STACK).permute(0, 3, 1, 2)
PILS = [Image.fromarray(image) for image in STACK]


@pytest.fixture
def paths(tmp_path):
    for number, image in enumerate(PILS):
        image.save(tmp_path / f"{number}.bmp")
    return sorted(tmp_path.iterdir())


def assert_is_stack(images):
    assert torch.equal(images.pixels(range(4), SIZE), TENSOR)
    resized = images.subset([3, 1, 0]).subset([1, 0]).pixels([0, 1], (5, 9))
    assert (resized.permute(0, 2, 3, 1).numpy() == [decode(PILS[i], (5, 9)) for i in (1, 3)]).all()
    assert images.pixels([], SIZE).shape == (0, 3, *SIZE)
    assert len({images.digest(index) for index in range(4)}) == 4
    assert images.subset([2]).digest(0) == images.digest(2)
    assert (images.traits(0).height, images.traits(0).width) == SIZE


@pytest.mark.parametrize(
    "X",
    [
        *(STACK, STACK / 255, STACK.astype(float), STACK.astype(int), STACK * np.uint16(257)),
        *(TENSOR, (TENSOR / 255).requires_grad_(), list(STACK), list(TENSOR), PILS),
        np.concatenate([STACK, np.full_like(STACK[..., :1], 255)], axis=-1),
        TensorDataset(TENSOR / 255, torch.arange(4)),
        [PILS[0], STACK[1], TENSOR[2] / 255, PILS[3]],
    ],
)
def test_every_kind_in_memory_gives_the_same_pixels(X):
    assert_is_stack(read_unlabelled(X))


def test_every_way_to_name_files_gives_the_same_pixels(paths, tmp_path):
    (tmp_path / "rest.txt").write_text("2.bmp\n3.bmp\n")
    assert_is_stack(read_unlabelled(tmp_path))
    assert_is_stack(read_unlabelled(np.array([str(path) for path in paths])))
    assert_is_stack(read_unlabelled([paths[0], PILS[1], tmp_path / "rest.txt"]))


def test_grey_and_boolean_arrays():
    assert ArrayImages(np.ones((2, 5, 5), bool)).pixels([1], (5, 5)).unique().tolist() == [255]
    assert torch.equal(ArrayImages(STACK[..., 0]).pixels([1], SIZE)[0, 2], TENSOR[1, 0])


def test_one_colour_image_is_not_a_stack_of_its_rows():
    images = read_unlabelled(STACK[0])
    assert len(images) == 1 and torch.equal(images.pixels([0], SIZE), TENSOR[:1])


def test_many_bad_files_are_counted_and_each_kind_is_named(paths, tmp_path):
    paths[0].write_bytes(b"")
    missing = [tmp_path / f"gone-{number}.png" for number in range(2000)]
    with pytest.raises(
        UnconfoundError, match=r"(?s)2001 of.*1,990 more.*0.bmp: the file is"
    ) as error:
        readable(FileImages(missing + paths), skip_bad=False)
    assert len(str(error.value).splitlines()) < 20


def test_a_dark_subset_stays_dark():
    images = ArrayImages(np.stack([np.ones((5, 5)), np.full((5, 5), 200.0)]))
    assert images.subset([0]).pixels([0], (5, 5)).max() == 1


def test_digest_follows_an_edit_that_keeps_size_and_date(paths):
    images, status = FileImages(paths), paths[0].stat()
    before = images.digest(0)
    paths[0].write_bytes(paths[1].read_bytes())
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before != images.digest(0) == images.digest(1)


def test_dataset_gives_labels_and_groups():
    examples = read_labelled(TensorDataset(TENSOR, torch.arange(4), torch.tensor([7, 7, 8, 8])))
    assert examples.labels.tolist() == ["0", "1", "2", "3"]
    assert examples.groups.tolist() == ["7", "7", "8", "8"]


def test_embeddings_become_float32():
    examples = read_labelled([[1, 2], [3, 4]], ["NA", "nan"], groups=np.array([0, 1]))
    assert examples.inputs.dtype == np.float32
    assert examples.labels.tolist() == ["NA", "nan"]
    assert join([examples.inputs, examples.inputs[:1]]).tolist() == [[1, 2], [3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (TensorDataset(TENSOR / 64 - 2, torch.arange(4)), None, "already normalised"),
        (TensorDataset(TENSOR), None, "has no label"),
        (np.full((1, 5, 5), np.nan), [0], "NaN"),
        (np.zeros((1, 5, 5, 5)), [0], "1, 3 or 4 channels"),
        ([[0, 1], [np.inf, 1]], [0, 1], "row 1"),
        ([[0, 1], [1]], [0, 1], "differ in length"),
        (np.zeros(3), [0, 1, 1], "Reshape"),
        ([None, None], [0, 1], "neither images nor embeddings"),
        (STACK, [0, 1], "4 inputs"),
        (STACK, ["a", "b", np.nan, "a"], "row 2"),
        (STACK, None, "y is None"),
        ([], [], "empty"),
        ("no/such/folder", None, "does not exist"),
        (3, None, "Cannot read images"),
    ],
)
def test_unusable_input_is_explained(X, y, message):
    with pytest.raises(UnconfoundError, match=message):
        read_labelled(X, y)


def test_images_do_not_join_embeddings():
    with pytest.raises(UnconfoundError, match="together"):
        join([PilImages(PILS), np.zeros((2, 3))])


def test_all_bad_files_are_named_or_skipped(paths):
    paths[1].unlink()
    paths[2].write_bytes(paths[2].read_bytes()[:500])
    examples = read_labelled(paths, list("abcd"))
    assert [bad.index for bad in find_bad(join([PilImages(PILS), examples.inputs]))] == [5, 6]
    with pytest.raises(UnconfoundError, match=r"(?s)1.bmp: no such.*2.bmp: damaged.*--skip-bad"):
        without_bad(examples, skip_bad=False)
    with pytest.warns(UnconfoundWarning, match=r"(?s)1.bmp.*2.bmp"):
        assert without_bad(examples, skip_bad=True).labels.tolist() == ["a", "d"]
    with pytest.raises(UnconfoundError, match="all of them"):
        readable(examples.inputs.subset([1, 2]), skip_bad=True)
