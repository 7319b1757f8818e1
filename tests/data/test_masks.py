import numpy as np
import pytest
from made_up_data import read_as_lists, write_image
from PIL import Image

from unconfound.console import verbosity
from unconfound.data.reading import read_unlabelled

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")


def write_mask(path, value=255):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.zeros((16, 16), np.uint8)
    pixels[:8, :4] = value
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    "mask",
    ["{}/1_mask.png", "{}/1_mask_2.png", "{}/1.png", "{}/masks/1.png", "ground_truth/{}/1_gt.png"],
)
def test_masks_beside_the_images_are_offered_and_never_read_as_images(tmp_path, capsys, mask):
    images = [write_image(tmp_path / name / "1.jpg", 100) for name in ("cat", "dog")]
    for name in ("cat", "dog"):
        write_mask(tmp_path / mask.format(name))
    with verbosity(True):
        assert read_as_lists(tmp_path).paths == images
    assert "2 mask(s)" in (err := capsys.readouterr().err) and "--masks" in err
    assert read_unlabelled(tmp_path).paths == images
    (tmp_path / "labels.csv").write_text("id,label\ncat/1,cat\ndog/1,dog")
    assert read_as_lists(tmp_path / "labels.csv").paths == images


def test_photos_of_masks_are_a_class(tmp_path):
    for name in ("mask", "no_mask"):
        write_image(tmp_path / name / "1.png", 100)
    assert read_as_lists(tmp_path).labels == ["mask", "no_mask"]


def test_splits_under_several_products_are_no_classes(tmp_path):
    for product in ("bottle", "screw"):
        for folder in ("train/good", "test/good", "test/broken"):
            write_image(tmp_path / product / folder / "0.png", 100)
        write_mask(tmp_path / product / "ground_truth/broken/0_mask.png")
    listing = read_as_lists(tmp_path)
    rows = set(zip(listing.splits, listing.labels, strict=True))
    assert rows == {("train", "good"), ("test", "good"), ("test", "broken")}
