"""Heat maps: which parts of an image speak for a class."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unconfound.backbones.cache import remembered
from unconfound.backbones.onednn import OneDnnProducts
from unconfound.backbones.pretrained import Pretrained
from unconfound.backbones.small import ConvEncoder
from unconfound.backbones.tokens import Patches
from unconfound.cues.pixel_batch import smooth
from unconfound.data.images import Images, Size
from unconfound.inspection.capabilities import AveragesOverContexts, Differentiable
from unconfound.inspection.evaluation import MISTAKES_SHOWN, BaseEvaluation, Evaluation
from unconfound.methods.base import Method
from unconfound.model.predictor import Predictor
from unconfound.targets import Classes, Target
from unconfound.training.state import tensors_to_bytes

_PIXELS_AT_ONCE = 120_000
_MOST_IMAGES_AT_ONCE = 16
_NOISY_COPIES = 16
_NOISE_DEVIATION = 0.1
_WIDEST_LOGIT_GAP = 40

Logits = Callable[[Tensor], Tensor]


def heat_maps(
    model: Differentiable, images: Images, classes: Sequence[int] | None = None
) -> np.ndarray:
    """N x H x W from 0 to 1, for `classes` or else for each image's predicted class."""
    spec = model.frontend.preprocessing
    if spec.kind != "frozen":
        return _heat_maps(model, images, classes)
    # Remembered, so that a repeated fit sends no image through its backbone for the report.
    head = hashlib.sha256(tensors_to_bytes({"method": model.method.state_dict()})).hexdigest()
    backbone = [tower.features_key("float32") for tower in model.frontend.towers], spec.blocks
    wanted = None if classes is None else list(map(int, classes))
    key = repr(("heat", backbone, head, model.method.settings, images.fingerprint(), wanted))
    stored = remembered(key, lambda: _heat_maps(model, images, classes).tobytes())
    return np.frombuffer(stored, dtype=np.float32).reshape(-1, *spec.image_size).copy()


def with_heat_maps(evaluation: BaseEvaluation, model: Predictor) -> BaseEvaluation:
    """The evaluation with a map for each mistake that a report shows, if `model` offers maps."""
    rows, inputs = evaluation.mistakes()[:MISTAKES_SHOWN], evaluation.examples.inputs
    if not (len(rows) and isinstance(inputs, Images) and isinstance(model, Differentiable)):
        return evaluation
    answers = evaluation.predicted[rows].tolist() if isinstance(evaluation, Evaluation) else None
    return replace(evaluation, heat=heat_maps(model, inputs.subset(rows), answers))


def _heat_maps(model: Differentiable, images: Images, classes: Sequence[int] | None) -> np.ndarray:
    size = model.frontend.preprocessing.image_size
    is_frozen = model.frontend.preprocessing.kind == "frozen"
    encoder = model.method.encoder

    def logits(pixels: Tensor) -> Tensor:
        with OneDnnProducts():
            x = model.frontend.x_from_pixels(pixels)
        with _unsaturated(model.method):
            return _centred(model.task, model.logits(x))

    maps = [np.empty((0, *size), dtype=np.float32)]
    for rows in _batches(len(images), size):
        pixels = images.pixels(rows, size).to(model.frontend.device) / 255
        wanted = None if classes is None else torch.as_tensor(np.asarray(classes)[rows]).long()
        if is_frozen:
            networks = nn.ModuleList(tower.load() for tower in model.frontend.towers)
            evidence = _backbones_cam(networks.to(pixels.device), logits, pixels, wanted)
        elif isinstance(encoder, Pretrained):
            evidence = _backbones_cam(encoder, logits, pixels, wanted)
        elif isinstance(encoder, ConvEncoder):
            evidence = _small_cam(encoder, logits, pixels, wanted)
        else:
            evidence = _smooth_grad(logits, pixels, wanted)
        maps.append(_scaled(evidence.detach(), size).cpu().numpy())
    return np.concatenate(maps)


def has_branch(method: Method) -> bool:
    """Whether x' is seen as pixels."""
    is_blind = getattr(method.settings, "branch", None) == "none"
    return isinstance(method, AveragesOverContexts) and not (is_blind or method.removes_background)


def branch_heat_maps(model: Differentiable, images: Images) -> tuple[np.ndarray, np.ndarray]:
    """Front-door's x' branch, shown each image as its own x': its maps and its probabilities."""
    method, frontend = model.method, model.frontend
    assert isinstance(method, AveragesOverContexts)
    size = frontend.preprocessing.image_size
    feed = frontend.feed(images)

    def centred(x: Tensor, context: Tensor) -> Tensor:
        return _centred(model.task, method.spurious_logits(x, context))

    maps, probabilities = [], []
    for rows in _batches(len(images), size):
        x, context = feed.x(torch.from_numpy(rows)), feed.context(torch.from_numpy(rows))
        with torch.no_grad():
            answers = model.task.answers(method.spurious_logits(x, context))
        probabilities.append(answers.cpu().numpy())
        evidence = _smooth_grad(partial(centred, x), context, None)
        maps.append(_scaled(evidence, size).cpu().numpy())
    return np.concatenate(maps), np.concatenate(probabilities)


def _batches(count: int, size: Size) -> Iterator[np.ndarray]:
    step = min(max(1, _PIXELS_AT_ONCE // (size[0] * size[1])), _MOST_IMAGES_AT_ONCE)
    return (np.arange(start, min(start + step, count)) for start in range(0, count, step))


def _centred(task: Target, logits: Tensor) -> Tensor:
    """Classes' logits count only against each other, unlike those of labels or a number."""
    return logits - logits.mean(1, keepdim=True) if isinstance(task, Classes) else logits


def _score(logits: Tensor, classes: Tensor | None) -> Tensor:
    """The classes' logits. Unlike probabilities, they do not saturate."""
    classes = logits.argmax(1) if classes is None else classes.to(logits.device)
    return logits.gather(1, classes[:, None]).sum()


def _unsaturated(method: Method) -> AbstractContextManager[object]:
    """Front-door averages probabilities, and one that underflows has no gradient."""
    if not isinstance(method, AveragesOverContexts):
        return nullcontext()

    def narrow(module: nn.Module, inputs: object, logits: Tensor) -> Tensor:
        gap = (logits.amax(-1, keepdim=True) - logits.amin(-1, keepdim=True)).detach()
        return logits / (gap / _WIDEST_LOGIT_GAP).clamp_min(1)

    return method.get_submodule("classifier").register_forward_hook(narrow)


@contextmanager
def _watching(layer: nn.Module) -> Iterator[list[Tensor]]:
    """Every output of `layer`. Front-door's map-vae runs it once for each draw of z."""
    outputs: list[Tensor] = []

    def keep(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        # In a frozen network the graph starts here, so that earlier layers store nothing.
        outputs.append(output if output.requires_grad else output.detach().requires_grad_())
        return outputs[-1].clone()  # A later layer may work in place.

    with layer.register_forward_hook(keep):
        yield outputs


@torch.enable_grad()
def _contributions(
    layers: Sequence[nn.Module], logits: Logits, pixels: Tensor, classes: Tensor | None
) -> list[Tensor]:
    """Activation times gradient at each layer: Grad-CAM, without averaging the gradient."""
    with ExitStack() as hooks:
        watched = [hooks.enter_context(_watching(layer)) for layer in layers]
        score = _score(logits(pixels), classes)
    gradients = iter(torch.autograd.grad(score, list(chain(*watched)), materialize_grads=True))
    return [
        torch.stack([output.detach() * next(gradients) for output in outputs]).sum(0)
        for outputs in watched
    ]


def _backbones_cam(
    networks: nn.Module, logits: Logits, pixels: Tensor, classes: Tensor | None
) -> Tensor:
    """The contributions of each whole backbone and each view's patches, in the image's frame."""
    parts = [part for part in networks.modules() if isinstance(part, Pretrained | Patches)]
    layers = [part.saliency_layer() if isinstance(part, Pretrained) else part for part in parts]
    evidence = torch.zeros_like(pixels[:, :1])
    for part, found in zip(parts, _contributions(layers, logits, pixels, classes), strict=True):
        if isinstance(part, Patches):
            grid = found.relu().sum(2).unflatten(1, (part.grid, part.grid))
        elif part.layout.channels_last:
            # The layer norm after a token ignores its scale, so its contributions nearly cancel.
            grid = part.as_grid(found).relu().sum(1)
        else:
            grid = part.as_grid(found).sum(1).relu()
        evidence += F.interpolate(
            grid[:, None] * grid[0].numel(), pixels.shape[2:], mode="bilinear"
        )
    return evidence[:, 0]


def _small_cam(
    encoder: ConvEncoder, logits: Logits, pixels: Tensor, classes: Tensor | None
) -> Tensor:
    """The last layer's map is about 4 x 4, so the first layer's says where within each cell."""
    found = _contributions([encoder.stem, encoder.saliency_layer()], logits, pixels, classes)
    fine, coarse = (_scaled(layer.relu().sum(1), pixels.shape[2:]) for layer in found)
    return smooth((fine * coarse)[:, None])[:, 0].sqrt()


@torch.enable_grad()
def _smooth_grad(logits: Logits, pixels: Tensor, classes: Tensor | None) -> Tensor:
    """Smilkov et al. (2017): the gradient at the pixels, averaged over noisy copies."""
    classes = logits(pixels).argmax(1) if classes is None else classes
    generator = torch.Generator().manual_seed(0)
    total = torch.zeros_like(pixels)
    for noise in torch.randn(_NOISY_COPIES, *pixels.shape[1:], generator=generator):
        noisy = (pixels + _NOISE_DEVIATION * noise.to(pixels.device)).requires_grad_()
        score = _score(logits(noisy), classes)
        if score.requires_grad:
            total += torch.autograd.grad(score, noisy, materialize_grads=True)[0]
    return smooth(total.abs().sum(1, keepdim=True))[:, 0]


def _scaled(evidence: Tensor, size: Sequence[int]) -> Tensor:
    """Enlarged to `size`, with each map's peak at 1."""
    maps = F.interpolate(evidence[:, None].float().nan_to_num(), size, mode="bilinear")[:, 0]
    return maps / maps.amax((1, 2), keepdim=True).clamp_min(torch.finfo(maps.dtype).tiny)
