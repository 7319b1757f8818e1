"""Draw docs/views.jpg from the photo of a flower that ships with scikit-learn."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_image

from unconfound.backbones.views.extractor import open_views
from unconfound.backbones.views.objectness import threshold
from unconfound.data.sources import PilImages

WIDTH, HEIGHT, GAP, TITLE = 360, 240, 12, 36

photo = Image.fromarray(load_sample_image("flower.jpg"))
images = PilImages([photo])
extractor = open_views("auto", "none", False, images, torch.device("cpu"), "float32")
objectness = torch.tensor(extractor(images)["objectness"])
tower, located = extractor.towers[0], (objectness, threshold(objectness))
shown = {
    "the photo": np.ones((1, 1), bool),
    "object view": tower.fine.object(*located).view(tower.fine.grid, -1).numpy(),
    "background view": tower.coarse.background(*located).view(tower.coarse.grid, -1).numpy(),
}

picture = Image.new("RGB", (3 * WIDTH + 2 * GAP, HEIGHT + TITLE), "white")
pen, font = ImageDraw.Draw(picture), ImageFont.load_default(20)
for place, (title, patches) in enumerate(shown.items()):
    left = place * (WIDTH + GAP)
    mask = Image.fromarray(patches).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)
    pen.rectangle([left, TITLE, left + WIDTH - 1, TITLE + HEIGHT], "#e8eaee")
    picture.paste(photo.resize((WIDTH, HEIGHT)), (left, TITLE), mask)
    pen.text((left + WIDTH / 2, TITLE / 2), title, "#1f2430", font, anchor="mm")
picture.save(Path(__file__).parents[1] / "docs" / "views.jpg", quality=90)
