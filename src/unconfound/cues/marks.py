"""Finds stamps, frames and watermarks from the labels that they go with."""

import torch
from scipy.ndimage import binary_propagation
from torch import Tensor

from unconfound.cues.pixel_batch import PixelBatch, depth_from_edge, dilate, per_image, smooth
from unconfound.cues.sample import Sample

RIM = 0.07  # as a share of the side
FAINTEST_MARK = 0.04
_MARGIN = 0.25
_STANDARD_ERRORS = 5.5


def _layers(pixels: Tensor) -> Tensor:
    """Colours, and the fine detail in which a translucent mark stands out from the scene."""
    grey = pixels.mean(1, keepdim=True)
    return torch.cat([pixels, grey - smooth(smooth(grey))], dim=1)


def _lettering(sample: Sample, margin: Tensor) -> Tensor:
    """Pixels in the margin that only some classes nearly always ink, though objects cross them."""
    inked = sample.class_moments(lambda x: (PixelBatch(x).distance[:, 0] > FAINTEST_MARK).float())[
        0
    ]
    always = inked.amax(0) > 0.9
    object_parts = binary_propagation((always & ~margin).numpy(), mask=always.numpy())
    found = always & (inked.amin(0) < 0.7) & ~torch.from_numpy(object_parts)
    return found & (found[margin].float().mean() < 0.25)  # more than that is a large object


class Marks:
    """The pixels at which some class looks reliably unlike the others, leaving out the object."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.mask = torch.zeros(sample.size, dtype=torch.bool)
        self.sees_object = False
        if len(sample.classes) < 2:
            return
        self.means, variance, counts = sample.class_moments(_layers)
        self.deviation = variance.sqrt() + 0.01
        gaps = (self.means - self.means.mean(0)).abs()
        certain = gaps > _STANDARD_ERRORS * self.deviation / per_image(counts.sqrt())
        effect = (gaps * (certain & (gaps > FAINTEST_MARK))).amax(0) / self.deviation

        depth = depth_from_edge(*sample.size)
        if sample.plain:  # aligned objects differ by class too, but less reliably than a stamp
            found = effect.amax(0) > torch.where(depth < RIM, 0.7, 2.5)
        else:  # as do skies and lawns, but they have no edge at a fixed place
            found = (effect[:3].amax(0) > 1.0) | (effect[3] > 0.4)
        centre = depth >= _MARGIN
        self.sees_object = bool(centre.any() and dilate(found, 1)[centre].float().mean() > 0.35)
        self.mask = found & (depth < 2 * RIM) if self.sees_object else found
        if sample.plain:
            self.mask |= _lettering(sample, ~centre)

    def scores(self, pixels: Tensor) -> Tensor:
        """Gaussian log-likelihood of the marked pixels under each class, up to a constant."""
        deviation = self.deviation[:, self.mask]
        # The colours of neighbouring pixels mostly repeat each other, so they count for less.
        weights = torch.tensor([0.2, 0.2, 0.2, 1.0])[:, None] / deviation
        values = (_layers(pixels)[:, :, self.mask] * weights).flatten(1)
        means = (self.means[:, :, self.mask] * weights).flatten(1)
        return self.sample.spread_scores(-torch.cdist(values, means).square() / 2)


def find_marks(sample: Sample) -> Marks:
    """Wrong labels blur a mark on a plain backdrop, so it is found again without their images."""
    marks = Marks(sample)
    if not (sample.plain and marks.mask.any()):
        return marks
    agrees = sample.map(marks.scores).argmax(1) == sample.labels
    halfway_from_chance = (1 + 1 / len(sample.classes)) / 2
    if agrees.all() or agrees.float().mean() < halfway_from_chance:
        return marks
    refound = Marks(sample[agrees])
    return refound if refound.mask.any() else marks
