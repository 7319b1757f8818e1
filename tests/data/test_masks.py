import json

import numpy as np
import pytest
from made_up_data import read_as_lists, write_image
from PIL import Image

from unconfound.console import verbosity
from unconfound.data.masks.render import read_masks
from unconfound.data.reading import read_unlabelled
from unconfound.data.sources import FileImages
from unconfound.errors import UnconfoundError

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


@pytest.fixture
def images(tmp_path):
    return FileImages([write_image(tmp_path / name / "1.jpg", 100) for name in ("cat", "dog")])


def check_only_the_cat_is_marked(masks):
    """In its top half and left quarter, as `write_mask` does."""
    assert masks[0, :31, :15].min() == 255
    assert not (masks[0, 33:].any() or masks[0, :, 17:].any() or masks[1].any())


@pytest.mark.parametrize(
    ("inside", "outside"),
    [(255, 0), (1, 0), (1, 2), ((128, 0, 0), (0, 0, 0)), ((9, 9, 9, 255), (200, 200, 200, 0))],
)
def test_masks_as_tools_save_them(tmp_path, images, inside, outside):
    pixels = np.full((16, 16, *np.shape(inside)), outside, np.uint8)
    pixels[:8, :4] = inside
    (tmp_path / "m/cat").mkdir(parents=True)
    Image.fromarray(pixels).save(tmp_path / "m/cat/1.png")
    check_only_the_cat_is_marked(read_masks(tmp_path / "m", images))


def test_masks_among_the_images(tmp_path, images):
    write_mask(tmp_path / "cat/1_mask.png")
    check_only_the_cat_is_marked(read_masks(tmp_path, images))


COCO = {
    "images": [{"id": 7, "file_name": "cat/1.jpg"}],
    "annotations": [{"image_id": 7, "bbox": [0, 0, 4, 8]}],
}
VOC = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>4</xmax><ymax>8</ymax></bndbox>"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "path,x,y,width,height\ncat/1.jpg,0,0,4,4\ncat/1.jpg,0,4,4,4\ndog/1.jpg,,,,"),
        ("m.csv", "file;x_min;y_min;x_max;y_max\ncat/1.jpg;0;0;0,25;0,5"),
        ("m.json", json.dumps(COCO)),
        ("m/cat/1.xml", f"<annotation><object>{VOC}</object></annotation>"),
        ("m/cat/1.txt", "0 0.125 0.25 0.25 0.5"),
    ],
)
def test_boxes(tmp_path, images, name, text):
    (tmp_path / "m/cat").mkdir(parents=True)
    (tmp_path / name).write_text(text)
    check_only_the_cat_is_marked(read_masks(tmp_path / name.split("/")[0], images))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,x,y,w,h\n1.jpg,0,0,4,8", "could belong to"),
        ("path,x,y,w,h\n2.jpg,0,0,4,8", "Nothing in .* marks an object"),
        ("path,x,y,w,h\ncat/1.jpg,0,0,400,800", "does not fit its 16 x 16 pixels"),
        ("path,x,y,w,h\ncat/1.jpg,0,0,wide,8", "wide"),
        ("path,label\ncat/1.jpg,cat", "no columns of boxes"),
    ],
)
def test_boxes_that_cannot_be_used(tmp_path, images, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(UnconfoundError, match=message):
        read_masks(tmp_path / "m.csv", images)


def test_a_mask_is_told_from_a_faint_image_of_the_same_name(tmp_path):
    images = [tmp_path / name / "1.bmp" for name in ("cat", "dog")]
    for number, path in enumerate(images):
        write_mask(path.with_suffix(".png"))
        faint = np.random.default_rng(number).integers(100, 105, (16, 16), dtype=np.uint8)
        Image.fromarray(faint).save(path)
    assert read_as_lists(tmp_path).paths == images
