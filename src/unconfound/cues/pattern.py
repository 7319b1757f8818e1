"""Faint fixed patterns, such as a sensor's fingerprint or an invisible watermark."""

import torch
from torch import Generator, Tensor

from unconfound.cues.cue import Cue, Probe, Transform, register_cue
from unconfound.cues.donors import Donors, normal, pick, uniform
from unconfound.cues.pixel_batch import PixelBatch, cosine_transform, dilate, per_image, smooth
from unconfound.cues.sample import Sample

_STRONGEST = 0.07  # anything stronger is a visible mark, or the object itself
_ROUNDING_VARIANCE = 1 / (12 * 255**2)
_COARSEST_CYCLES = 4  # the class means of ordinary photos live below this many cycles a picture
_LEAST_EXCESS = 0.1  # of the differences between classes, over what sampling alone would give
_DONORS = 256
_MOST_FURTHER = 5  # patterns in a class, beyond its first
_FEWEST_FOR_FURTHER = 30
_LEAST_GAP = 2
# An orthonormal basis of lightness and two colour differences, which photos fill very unequally.
_OPPONENTS = torch.nn.functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))


def _to_spectrum(pixels: Tensor) -> Tensor:
    return cosine_transform((_OPPONENTS @ pixels.flatten(2)).view_as(pixels))


def _to_pixels(spectrum: Tensor) -> Tensor:
    return (_OPPONENTS.T @ cosine_transform(spectrum, inverse=True).flatten(2)).view_as(spectrum)


def _further_patterns(sample: Sample, whitening: Tensor) -> list[Tensor]:
    """The spectra by which a class's own patterns differ, as when two cameras took its photos."""
    found: list[Tensor] = []
    for label in sample.classes:
        spectra = sample[sample.labels == label][:_DONORS].map(_to_spectrum)
        if len(spectra) < _FEWEST_FOR_FURTHER:
            continue
        spectra -= spectra.mean(0)
        white = torch.nn.functional.normalize((spectra * whitening).flatten(1))
        energies, mixtures = torch.linalg.eigh(white @ white.T)
        # What photos have in common fades gradually from one direction to the next.
        stands_out = energies > _LEAST_GAP * energies[-_MOST_FURTHER - 1] + 1
        found += torch.tensordot(mixtures.T[stands_out], spectra, 1) / len(spectra) ** 0.5
    return found


def _photo_templates(sample: Sample, further: bool = False) -> tuple[Tensor, Tensor, bool]:
    """Each class's pattern and its matched filter, K x (3 H W), and whether they beat chance."""
    means, within, counts = sample.class_moments(_to_spectrum)
    variance = within + _ROUNDING_VARIANCE
    means = means - means.mean(0)

    # A Wiener gain keeps the frequencies at which classes differ by more than sampling error.
    differences = (means.square() * per_image(counts)).sum(0) / (len(means) - 1) / variance
    gain = (1 - 1 / smooth(smooth(differences[None])).clamp_min(1e-6)).clamp_min(0)
    height, width = sample.size
    cycles = torch.hypot(torch.arange(height)[:, None] / 2, torch.arange(width) / 2)
    fine = cycles >= _COARSEST_CYCLES
    if further:
        extra = _further_patterns(sample, fine / variance.sqrt())
        means = torch.stack([*means, *extra])
    means = means * gain * fine
    excess = (differences - within / variance)[:, fine]
    found = bool(excess.mean() > _LEAST_EXCESS)

    templates = _to_pixels(means)
    strong = templates.abs().amax((0, 1)) > _STRONGEST
    faint = ~dilate(strong, max(2, min(sample.size) // 8))
    filters = _to_pixels(means / variance)
    return (templates * faint).flatten(1), (filters * faint).flatten(1), found


def _backdrop_grain(pixels: Tensor) -> Tensor:
    """What lies faintly on a plain backdrop, and zero on and beside the object."""
    batch = PixelBatch(pixels)
    near_object = smooth((batch.distance > 2 * _STRONGEST).float()) > 0
    return (pixels - per_image(batch.backdrop)) * ~near_object


def learn_probe(sample: Sample) -> Probe | None:
    if len(sample.classes) < 2:
        return None
    if plain := sample.plain:
        sample = sample[: 64 * len(sample.classes)]
        # Medians, because the faint fringes of an aligned object show in its class's mean.
        templates = sample.class_medians(sample.map(_backdrop_grain)).flatten(1)
        templates = templates - templates.mean(0)
        if (templates.abs().amax(0) > 0.25 / 255).float().mean() < 0.2:
            return None
        filters = templates / _ROUNDING_VARIANCE
    else:
        _, filters, found = _photo_templates(sample)
        if not found:
            return None

    def respond(pixels: Tensor) -> Tensor:
        return (_backdrop_grain(pixels) if plain else pixels).flatten(1) @ filters.T

    typical = sample.class_medians(sample.map(respond))
    # The images that made a filter answer it too well, so only other classes set its zero.
    others = ~torch.eye(len(typical), dtype=torch.bool)
    zero = (typical * others).sum(0) / (len(typical) - 1)
    return lambda pixels: sample.spread_scores(respond(pixels) - zero)


class Reproject(Transform):
    """Projects the classes' patterns out of a photo, and puts another mixture of them back."""

    def __init__(self, sample: Sample) -> None:
        self.templates, filters, _ = _photo_templates(sample, further=True)
        self.readers = torch.linalg.pinv(filters @ self.templates.T, rtol=1e-3) @ filters
        amounts = sample.map(lambda chunk: chunk.flatten(1) @ self.readers.T)
        spread = amounts.std(0, correction=0)
        self.donors = Donors(amounts, neutral=amounts.mean(0), jitter=0.5 * spread)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        amounts = pixels.flatten(1) @ self.readers.to(pixels.device).T
        change = (self.donors.draw(pixels, generator) - amounts) @ self.templates.to(pixels.device)
        # Noise of up to a grey level or two buries what the estimated patterns miss.
        noise = normal(pixels, generator) * per_image(uniform(pixels, generator, 0, 2 / 255))
        return pixels + change.view_as(pixels) + noise


class Wipe(Transform):
    """Flattens a plain backdrop, and lays a donor's faint pattern over the whole picture."""

    def __init__(self, sample: Sample) -> None:
        grains = sample[:_DONORS].map(_backdrop_grain)
        strays = sample[:_DONORS].map(
            lambda chunk: PixelBatch(chunk).outline.diff().abs().flatten(1)
        )
        self.amplitude = min(float(strays.quantile(0.9, dim=1).quantile(0.9)), _STRONGEST)
        self.grains = grains.half()

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        batch = PixelBatch(pixels)
        on_backdrop = batch.distance <= 2 * self.amplitude + 1 / 255
        # Under the object the pattern cannot be told from its shading, so it is drowned instead.
        drowned = pixels + self.amplitude * normal(pixels, generator)
        level = batch.outline.mean(2) + self.amplitude * normal(batch.backdrop, generator) / 2
        wiped = torch.where(on_backdrop, per_image(level), drowned)
        strength = per_image(uniform(pixels, generator, -0.4, 1.4).clamp_min(0))
        return wiped + strength * pick(self.grains, pixels, generator).float()


def learn_transform(sample: Sample) -> Transform:
    return Wipe(sample) if sample.plain or len(sample.classes) < 2 else Reproject(sample)


register_cue(
    Cue(
        name="pattern",
        description="a faint fixed pattern, which may be too weak to see",
        synonyms=("patterns", "fingerprint", "invisible"),
        learn_probe=learn_probe,
        learn_transform=learn_transform,
        complexity=70,
        stage=10,
    )
)
