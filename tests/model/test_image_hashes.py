import numpy as np
import toy
from made_up_data import write_image
from PIL import Image

from unconfound.data.sources import ArrayImages, FileImages
from unconfound.model.image_hashes import Seen
from unconfound.model.storage import load_model, save_model


def test_a_lossless_copy_is_recognised_in_any_form_and_another_image_is_not(tmp_path):
    photo, other = (write_image(tmp_path / name, 90, side=200) for name in ("a.jpg", "b.jpg"))
    Image.open(photo).save(tmp_path / "copy.png")
    files = FileImages([tmp_path / "copy.png", other])
    seen = Seen().adding(FileImages([photo]))
    assert seen.contains(files).tolist() == [True, False]
    assert seen.contains(ArrayImages(np.array(Image.open(photo))[None])).all()
    assert seen.adding(FileImages([other])).contains(files).all()
    assert not Seen().contains(files).any()
    assert not np.isin(seen.hashes, Seen().adding(files).hashes).any()


def test_a_fit_saves_hashes_and_statistics_of_its_training_images(tmp_path):
    pixels, labels = toy.bars(count=24)
    images, model = ArrayImages(pixels), toy.fit(pixels, labels).model
    save_model(model, tmp_path / "model", overwrite=False)
    loaded = load_model(tmp_path / "model")
    assert loaded.seen.contains(images).sum() == model.record.data.training < 24
    np.testing.assert_array_equal(loaded.statistics.means, model.statistics.means)
    assert loaded.statistics.counts.tolist() == model.record.data.class_counts
