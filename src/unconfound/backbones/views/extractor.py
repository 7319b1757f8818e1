"""Opening the backbones that see views and words, and finding them again for a saved model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import torch
from pydantic import FiniteFloat, PositiveInt

from unconfound.backbones import hub
from unconfound.backbones.cache import remembered
from unconfound.backbones.extraction import Extractor, steady_sample
from unconfound.backbones.towers import Precision
from unconfound.backbones.views.checkpoint import Checkpoint, Pin
from unconfound.backbones.views.objectness import GRID, centre_minus_rim
from unconfound.backbones.views.text import TOKENIZER, TextEncoder
from unconfound.backbones.views.towers import SIZE, ObjectTower, WordTower
from unconfound.console import duration, note, progress
from unconfound.data.images import Images
from unconfound.errors import UnconfoundError

OBJECT_BACKBONE = "facebook/dinov2-small"
WORD_BACKBONE = "google/siglip-base-patch16-224"
_MEGABYTES = {OBJECT_BACKBONE: 88, WORD_BACKBONE: 815}
_LIGHT_WAY = f"--backbone {OBJECT_BACKBONE} is the light way: views, but no words"
_SECONDS_PER_TOWER = 0.12  # for an image on one recent core, in int8
_SECONDS_WORTH_A_WORD = 20
_IMAGES_FOR_A_DIRECTION = 200


@dataclass(frozen=True)
class ViewSpec:
    """What a saved model keeps of its views."""

    objects: Pin
    words: Pin | None
    direction: list[FiniteFloat]
    blocks: dict[str, PositiveInt]  # the names and widths of those that make up x, in order


class ViewExtractor(Extractor):
    """Every view of an image. With `words`, also their places among words, and `text`."""

    fewest_for_int8 = 1  # int8 is several times as fast, and predictions gain as much.

    def __init__(
        self,
        objects: Checkpoint,
        words: Checkpoint | None,
        direction: list[float],
        device: torch.device,
        precision: Precision = "float32",
    ) -> None:
        first = ObjectTower(objects, direction)
        super().__init__([first, WordTower(words, first)] if words else [first], device, precision)
        self.objects, self.words, self.direction = objects, words, direction
        self.text = None if words is None else TextEncoder(words)

    @classmethod
    def reopen(
        cls, spec: ViewSpec, device: torch.device, precision: Precision, elsewhere: Sequence[str]
    ) -> "ViewExtractor":
        objects = Checkpoint.reopen(spec.objects, elsewhere)
        words = Checkpoint.reopen(spec.words, elsewhere) if spec.words else None
        extractor = cls(objects, words, spec.direction, device, precision)
        if not spec.blocks.items() <= extractor.widths.items():
            raise UnconfoundError(
                "The model is damaged: it reads features that its backbones do not give. "
                "Restore it from a copy, or fit it again."
            )
        return extractor

    def spec(self, blocks: Sequence[str]) -> ViewSpec:
        if unknown := [name for name in blocks if name not in self.widths]:
            raise UnconfoundError(
                f"There is no block of features called '{unknown[0]}'. "
                f"Choose from: {', '.join(self.widths)}."
            )
        reads_words = not set(blocks) <= self.towers[0].widths.keys()
        words = self.words.pin if self.words and reads_words else None
        widths = {name: self.widths[name] for name in blocks}
        return ViewSpec(self.objects.pin, words, self.direction, widths)

    def _announce(self, count: int) -> None:
        passes = count * len(self.towers) * (1 if self.precision == "int8" else 3)
        seconds = passes * _SECONDS_PER_TOWER / torch.get_num_threads()
        if self.device.type == "cpu" and seconds >= _SECONDS_WORTH_A_WORD:
            note(
                f"{count:,} images go through the backbones once, and are then cached. With the "
                f"default ones that takes roughly {duration(seconds)}."
            )


def open_views(
    backbone: str,
    words: str,
    needs_words: bool,
    images: Images,
    device: torch.device,
    precision: Precision | None = None,
) -> ViewExtractor:
    """`backbone` and `words` may be `auto`. Raises `NoViews` if the backbone cannot give them.

    Words come with the default backbone, or when they are named or needed.
    """
    wants_words = words != "none" and (backbone == "auto" or words != "auto" or needs_words)
    backbone = OBJECT_BACKBONE if backbone == "auto" else backbone
    words = WORD_BACKBONE if words == "auto" else words
    _announce_downloads([backbone, words] if wants_words else [backbone])
    objects = Checkpoint.open(backbone)
    direction = _direction_for(objects, images)
    extractor = ViewExtractor(
        objects, _open_words(words) if wants_words else None, direction, device
    )
    return extractor.suited_to(images, precision)


def _open_words(name: str) -> Checkpoint:
    try:
        checkpoint = Checkpoint.open(name, [TOKENIZER])
    except UnconfoundError as error:
        raise UnconfoundError(f"{error} To do without {name}: {_LIGHT_WAY}.") from error
    if hub.read_json(checkpoint.folder / "config.json").get("model_type") != "siglip":
        raise UnconfoundError(
            f"{name} is not a SigLIP model, so it cannot connect images with words. "
            f"Name one such as {WORD_BACKBONE}."
        )
    return checkpoint


def _announce_downloads(names: Sequence[str]) -> None:
    wanted = [name for name in names if name in _MEGABYTES and not hub.is_cached(name)]
    if wanted:
        sizes = " and ".join(f"{name} ({_MEGABYTES[name]} MB)" for name in wanted)
        note(f"This needs {sizes}, once." + (f" {_LIGHT_WAY}." if WORD_BACKBONE in wanted else ""))


def _direction_for(checkpoint: Checkpoint, images: Images) -> list[float]:
    """The shipped one, which keeps cached views valid in any set, or else these images' own."""
    shipped = json.loads(resources.files(__package__).joinpath("directions.json").read_bytes())
    if checkpoint.pin.fingerprint in shipped:
        return shipped[checkpoint.pin.fingerprint]["direction"]
    sample = images.subset(steady_sample(images, _IMAGES_FOR_A_DIRECTION))
    key = repr(("direction", checkpoint.pin, sample.fingerprint()))
    return json.loads(
        remembered(key, lambda: json.dumps(learn_direction(checkpoint, sample)).encode())
    )


@torch.no_grad()
def learn_direction(checkpoint: Checkpoint, images: Images) -> list[float]:
    """It assumes that objects are more often central than not."""
    tower, tokens = ObjectTower(checkpoint, []), []
    tower.load()
    with progress("Learning to find objects", len(images)) as advance:
        for row in range(len(images)):
            tokens.append(tower.tokens(images.pixels([row], SIZE) / 255)[:, -(GRID**2) :])
            advance(1)
    return [round(value, 5) for value in centre_minus_rim(torch.cat(tokens)).tolist()]
