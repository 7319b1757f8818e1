"""Whether a fit reads views, and which backbones it looks at photos with."""

import torch

from unconfound.backbones.views.lens import OBJECT_BACKBONE, Lens, open_lens
from unconfound.backbones.views.viewer import SIZE
from unconfound.cues.photo import STYLE
from unconfound.data.images import Images, Inputs
from unconfound.errors import UnconfoundError
from unconfound.methods import method_class
from unconfound.model.frontend import Frontend, Kind, Preprocessing
from unconfound.pipeline.frontends import are_photos
from unconfound.pipeline.options import FitSettings, Options


def frontend_on_views(
    inputs: Inputs, kind: Kind, options: Options, settings: FitSettings, device: torch.device
) -> Frontend | None:
    """None if this fit reads no views."""
    is_asked = bool(settings.views or settings.blocks)
    lens = None
    if settings.views is not False and (is_asked or options.method == "auto"):
        can = kind == "frozen" and isinstance(options.backbone, str) and not settings.image_size
        if can and isinstance(inputs, Images) and (is_asked or are_photos(inputs)):
            lens = _open(inputs, str(options.backbone), options, settings, device)
    if is_asked and lens is None:
        raise UnconfoundError(
            f"Views need images and a frozen DINOv2, such as {OBJECT_BACKBONE}, at their own size. "
            "Use that backbone without --finetune or image_size, or leave out views and blocks."
        )
    if STYLE in options.ignore_in_photos and (lens is None or lens.text is None):
        raise UnconfoundError(
            "The cue 'style' is measured in words, on views of photos. Use auto with the default "
            "backbone, or add --set views=true to a named method."
        )
    if lens is None:
        return None
    assert isinstance(inputs, Images)
    kind_of_method = method_class(
        "view-probes" if options.method == "auto" else options.method, True
    )
    usual = [name for name in kind_of_method.blocks_of_views if lens.words or "words" not in name]
    views = lens.spec(list(dict.fromkeys(name.strip() for name in settings.blocks)) or usual)
    spec = Preprocessing(
        kind,
        views.objects.name,
        SIZE,
        width=sum(views.blocks.values()),
        activation=settings.activation,
        fingerprint=" ".join(pin.fingerprint for pin in (views.objects, views.words) if pin),
        revision=views.objects.revision,
        decoding=inputs.decoding,
        views=views,
    )
    return Frontend(spec, device, lens)


def lens_for_concepts(
    inputs: Inputs, options: Options, settings: FitSettings, device: torch.device
) -> Lens | None:
    """For a fit that reads no views itself."""
    if not options.concepts:
        return None
    if not isinstance(inputs, Images):
        raise UnconfoundError("Concepts are looked for in images. Give those, not embeddings.")
    return _open(inputs, "auto", options, settings, device)


def _open(
    images: Images, backbone: str, options: Options, settings: FitSettings, device: torch.device
) -> Lens | None:
    reads_words = any("words" in block for block in settings.blocks)
    needs = bool(options.concepts or options.descriptions or reads_words)
    needs |= STYLE in options.ignore_in_photos
    if needs and settings.words == "none":
        raise UnconfoundError("This fit needs words, but the setting 'words' is none. Unset it.")
    # A named method reads no words, so it loads none unasked.
    is_unused = (
        settings.words == "auto" and options.method not in ("auto", "view-probes") and not needs
    )
    return open_lens(backbone, "none" if is_unused else settings.words, needs, images, device)
