"""Choosing the backbone, the image size and whether to read views, from the data and the config."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from unconfound.backbones.pretrained import MAX_SIDE, Pretrained, load_backbone, wrap_module
from unconfound.backbones.small import SMALL_ENCODERS
from unconfound.backbones.views.checkpoint import NoViews
from unconfound.backbones.views.extractor import OBJECT_BACKBONE, ViewExtractor, open_views
from unconfound.backbones.views.towers import SIZE
from unconfound.console import note, warn
from unconfound.cues.cue import view_cues
from unconfound.data.images import Images, Inputs, Size
from unconfound.data.splits import typical_size
from unconfound.errors import UnconfoundError
from unconfound.methods import method_class
from unconfound.model.frontend import REGIME_OF, Frontend, Kind, Preprocessing
from unconfound.pipeline.config import Config
from unconfound.pipeline.settings import FitSettings
from unconfound.settings import resolve
from unconfound.training.devices import choose_device

DEFAULT_BACKBONE = "facebook/dinov2-small"
_LARGEST_SMALL_IMAGE = 72
_SIDE_FOR_SMALL_ENCODERS = 64
_SIDE_FOR_OWN_MODULES = 224
_SMALLEST_SIDE = 4
_IMAGES_CHECKED_FOR_COLOUR = 1000
_VIEWS_NEED = (
    f"Views need images and a frozen vision transformer, such as {OBJECT_BACKBONE}, at their own "
    "size. Use one without --finetune or image_size, or leave out --masks, views and blocks."
)


def are_photos(images: Images) -> bool:
    return max(typical_size(images)) > _LARGEST_SMALL_IMAGE


def choose_frontend(inputs: Inputs, config: Config, loaded: Frontend | None = None) -> Frontend:
    """`loaded` is an earlier answer for this config and like images, whose networks are reused."""
    kind, backbone = choose_backbone(inputs, config)
    settings = resolve(FitSettings, REGIME_OF[kind], config.settings)
    device = choose_device(config.device)
    is_asked = bool(settings.views or settings.blocks or config.masks)
    extractor = None
    if isinstance(inputs, Images) and kind == "frozen" and isinstance(backbone, str):
        is_wanted = is_asked or (config.method == "auto" and are_photos(inputs))
        if is_wanted and settings.views is not False and not settings.image_size:
            try:
                extractor = (loaded and loaded.views) or _open_views(inputs, config, settings)
            except NoViews as error:
                if is_asked:
                    raise UnconfoundError(f"{error} {_VIEWS_NEED}") from error
                note(f"{error} The model will read whole images, background and all.")
    if is_asked and extractor is None:
        raise UnconfoundError(_VIEWS_NEED)
    if (in_words := _ignored_in_words(config)) and (extractor is None or extractor.text is None):
        raise UnconfoundError(
            f"The cue '{in_words[0]}' is measured in words, on views of photos. Use auto with the "
            "default backbone, or add --set views=true to a named method."
        )
    if extractor is not None:
        assert isinstance(inputs, Images)
        return _on_views(inputs, extractor, config.method, settings, device)
    if loaded and loaded.preprocessing.architecture and loaded.preprocessing.kind == kind:
        backbone = loaded.backbone
        settings = replace(settings, precision=loaded.preprocessing.precision)
    frontend = _on_whole_images(inputs, kind, backbone, settings, device)
    if kind != "frozen":
        return frontend
    assert isinstance(inputs, Images)
    return frontend.at(frontend.extractor.suited_to(inputs, settings.precision).precision)


def extractor_for_concepts(
    inputs: Inputs, config: Config, settings: FitSettings
) -> ViewExtractor | None:
    """What measures the user's concepts, in a fit that reads no views itself."""
    if not config.concepts:
        return None
    if not isinstance(inputs, Images):
        raise UnconfoundError("Concepts are looked for in images. Give those, not embeddings.")
    return _open_views(inputs, replace(config, backbone="auto"), settings)


def choose_backbone(inputs: Inputs, config: Config) -> tuple[Kind, str | nn.Module]:
    backbone = config.backbone
    if not isinstance(inputs, Images):
        if backbone != "auto" or config.finetune:
            raise UnconfoundError(
                "An (n, d) array is taken as embeddings, which need no backbone or fine-tuning. "
                "Leave those out, or reshape the array to images, N x H x W."
            )
        return "embeddings", backbone
    if backbone == "auto":
        is_small = not are_photos(inputs) and not (config.finetune and config.method == "auto")
        backbone = "cnn" if is_small else DEFAULT_BACKBONE
        if is_small and config.finetune:
            warn("Images this small get cnn, trained from scratch. Name a --backbone to fine-tune.")
    if isinstance(backbone, str) and backbone in SMALL_ENCODERS:
        return "pixels", backbone
    return "finetune" if config.finetune else "frozen", backbone


def _ignored_in_words(config: Config) -> list[str]:
    return [cue.name for cue in view_cues() if cue.needs_words and cue.name in config.ignore]


def _open_views(images: Images, config: Config, settings: FitSettings) -> ViewExtractor:
    reads_words = any("words" in block for block in settings.blocks)
    needs = bool(config.concepts or config.describe or reads_words or _ignored_in_words(config))
    if needs and settings.words == "none":
        raise UnconfoundError("This fit needs words, but the setting 'words' is none. Unset it.")
    # A named method reads no words, so it loads none unasked.
    is_unused = config.method not in ("auto", "view-probes") and not needs
    words = "none" if is_unused and settings.words == "auto" else settings.words
    device = choose_device(config.device)
    return open_views(config.backbone, words, needs, images, device, settings.precision)


def _on_views(
    images: Images,
    extractor: ViewExtractor,
    method: str,
    settings: FitSettings,
    device: torch.device,
) -> Frontend:
    blocks = method_class("view-probes" if method == "auto" else method, True).blocks_of_views
    usual = [name for name in blocks if extractor.words or "words" not in name]
    views = extractor.spec(list(dict.fromkeys(name.strip() for name in settings.blocks)) or usual)
    spec = Preprocessing(
        "frozen",
        views.objects.name,
        SIZE,
        width=sum(views.blocks.values()),
        activation=settings.activation,
        fingerprint=" ".join(pin.fingerprint for pin in (views.objects, views.words) if pin),
        revision=views.objects.revision,
        decoding=images.decoding,
        views=views,
        precision=extractor.precision,
    )
    return Frontend(spec, device, extractor)


def _on_whole_images(
    inputs: Inputs,
    kind: Kind,
    backbone: str | nn.Module,
    settings: FitSettings,
    device: torch.device,
) -> Frontend:
    if not isinstance(inputs, Images):
        spec = Preprocessing(kind, width=inputs.shape[1], activation=settings.activation)
        return Frontend(spec, device)
    size = _requested_size(settings.image_size)
    if kind == "pixels":
        size = size or _own_size(inputs, _SIDE_FOR_SMALL_ENCODERS)
        spec = Preprocessing(
            kind,
            str(backbone),
            size,
            grey=_are_grey(inputs, size),
            widths=settings.widths,
            activation=settings.activation,
            decoding=inputs.decoding,
        )
        return Frontend(spec, device)
    if isinstance(backbone, Pretrained):
        network = backbone
    elif isinstance(backbone, nn.Module):
        network = wrap_module(backbone, size or _own_size(inputs, _SIDE_FOR_OWN_MODULES))
    else:
        network = load_backbone(backbone, size)
    spec = Preprocessing(
        kind,
        network.name,
        network.size,
        width=network.width if kind == "frozen" else None,
        activation=settings.activation,
        fingerprint=network.fingerprint if kind == "frozen" else None,
        architecture=network.architecture,
        revision=network.revision,
        decoding=inputs.decoding,
    )
    return Frontend(spec, device, network)


def _requested_size(sides: tuple[int, ...]) -> Size | None:
    if len(sides) > 2 or max(sides, default=0) > MAX_SIDE:
        raise UnconfoundError(
            f"The setting 'image_size' must be one side or height,width, each at most {MAX_SIDE}."
        )
    return (sides[0], sides[-1]) if sides else None


def _own_size(images: Images, longest: int) -> Size:
    size = typical_size(images)
    shrink = min(1, longest / max(size))
    height, width = (max(_SMALLEST_SIDE, round(side * shrink)) for side in size)
    return height, width


def _are_grey(images: Images, size: Size) -> bool:
    rows = np.unique(np.linspace(0, len(images) - 1, _IMAGES_CHECKED_FOR_COLOUR, dtype=int))
    chunks = (images.pixels(chunk, size) for chunk in np.array_split(rows, min(16, len(rows))))
    return all(bool((pixels == pixels[:, :1]).all()) for pixels in chunks)
