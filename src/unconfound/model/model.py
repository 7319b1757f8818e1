"""A trained model, as it is held in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unconfound.backbones.small import ConvEncoder
from unconfound.backbones.views.objectness import object_masks
from unconfound.console import progress
from unconfound.data.decoding import Decoding
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, Size, take
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Method
from unconfound.model.decision import Decision
from unconfound.model.frontend import Frontend
from unconfound.model.image_hashes import Seen
from unconfound.model.ood import Familiarity
from unconfound.model.predictor import FlaggedAnswers, Predictor
from unconfound.model.record import Record
from unconfound.model.site import Site
from unconfound.stats.folds import balanced_rows
from unconfound.stats.gaussian import ClassGaussians
from unconfound.targets import Target

_INPUTS_AT_ONCE = 8192
_IMAGES_FOR_STATISTICS = 2000


@dataclass
class Model(Predictor):
    task: Target  # with its calibration
    frontend: Frontend
    method: Method
    record: Record
    baseline: Method | None = None  # ERM on the same data, where explanations compare with it
    gallery: dict[str, Tensor] = field(default_factory=dict)  # some training images, for explain
    reference: dict[str, np.ndarray] = field(default_factory=dict)  # what check compares with
    statistics: ClassGaussians | None = None  # of the training images' `features`
    seen: Seen = field(default_factory=Seen)  # the images that it learnt with their labels
    decision: Decision = field(default_factory=Decision)
    site: Site | None = None  # what it learnt of the site that it was adapted to

    @property
    def image_size(self) -> Size:
        return self.frontend.preprocessing.image_size

    @property
    def decoding(self) -> Decoding:
        return self.frontend.preprocessing.decoding

    @property
    def is_small(self) -> bool:
        return self.frontend.preprocessing.kind not in ("frozen", "finetune")

    @property
    def unadapted(self) -> "Model":
        """The model as it is for images of the training site."""
        return self if self.site is None else replace(self, site=None)

    @property
    def familiarity(self) -> Familiarity | None:
        """The rule for unfamiliar images. A model of format 1 has none."""
        return Familiarity.from_arrays(self.reference)

    @property
    def flags_unfamiliar(self) -> bool:
        return self.familiarity is not None

    @property
    def head(self) -> Method:
        """The method from `features` on, with the same weights."""
        is_frozen = self.frontend.preprocessing.regime == "features"
        return self.method if is_frozen else self.method.without_encoder()

    def features(self, x: Tensor) -> Tensor:
        """N x d: frozen features or embeddings as they are, and else the encoder's output."""
        if self.frontend.preprocessing.regime == "features":
            return x
        return self.method.encoder(x).float()

    def fit_statistics(self, training: Examples) -> None:
        """Set `statistics` from a class-balanced sample of the training images."""
        strata = self.task.strata(self.task.encode(training.labels))
        rows = balanced_rows(strata, _IMAGES_FOR_STATISTICS, np.random.default_rng(0))
        sample = training.subset(rows)
        features = np.concatenate(list(self.apply(self.features, sample.inputs)))
        count = len(self.task.class_counts(strata)) or strata.max() + 1
        self.statistics = ClassGaussians.fit(features, strata[rows], count)

    def familiarity_vectors(self, x: Tensor) -> Tensor:
        """N x d: the places between which `familiarity` measures distances. It can be exported.

        They come from before the head, which keeps only what tells the known classes apart.
        """
        spec, encoder = self.frontend.preprocessing, self.method.encoder
        features = self.features(x)
        if self.site is not None:
            features = features - self.site.offset.to(features)
        if spec.kind == "frozen":
            # Pooled patches follow the object more, and its style less, than a class token does.
            whole = spec.blocks.get("whole", slice(None))
            return F.normalize(features[:, spec.blocks.get("object patches", whole)])
        if spec.kind == "embeddings":
            return encoder(features).float()
        if spec.kind != "finetune" and not isinstance(encoder, ConvEncoder):
            return features
        # Direction and log length. By plain distance, an image that excites no unit is near all.
        length = features.norm(dim=1, keepdim=True).clamp_min(1e-6)
        return torch.cat([features / length, length.log()], dim=1)

    def unfamiliarity(self, x: Tensor) -> Tensor:
        """N: the distance as a multiple of the rule's threshold, in a form that can be exported."""
        rule, rows = self.familiarity, self.familiarity_vectors(x)
        assert rule is not None
        if rows.shape[1:] != rule.known.shape[1:]:
            raise UnconfoundError(
                "The model is damaged: its rule for unfamiliar images does not fit its features. "
                "Restore it from a copy, or fit it again."
            )
        known = rows.new_tensor(rule.known)
        rows, known = rows - known.mean(0), known - known.mean(0)
        if not rule.holds_rows:
            scale, axes = rows.new_tensor(rule.scale), rows.new_tensor(rule.axes)
            rows, known = (z - z @ axes.T @ axes for z in (rows * scale, known * scale))
        squares = rows.square().sum(1)[:, None] - 2 * rows @ known.T + known.square().sum(1)
        nearest = squares.topk(rule.neighbours, largest=False).values
        return nearest.clamp_min(0).sqrt().mean(1) / rule.threshold

    def object_masks(self, images: Images) -> np.ndarray | None:
        """N x H x W: which pixels it takes for the object. None unless it reads views."""
        spec = self.frontend.preprocessing
        if (extractor := self.frontend.views) is None:
            return None
        views = extractor(images.decoded_with(spec.decoding))
        return object_masks(views["objectness"], spec.image_size)

    def logits(self, x: Tensor) -> Tensor:
        if self.site is None:
            return self.task.scaled(self.method(x).float())
        return self.logits_from_features(self.features(x))

    def logits_from_features(self, features: Tensor) -> Tensor:
        if self.site is None:
            return self.task.scaled(self.head(features).float())
        features = features - self.site.offset.to(features)
        return self.site.correct(self.task.scaled(self.head(features).float()), features)

    def answers(self, x: Tensor) -> Tensor:
        """N x `task.columns`. It can be exported."""
        return self.task.answers(self.logits(x))

    def probabilities_in_pieces(self, inputs: Inputs) -> Iterator[np.ndarray]:
        return self.apply(self.answers, inputs)

    def answers_in_pieces(self, inputs: Inputs) -> Iterator[FlaggedAnswers]:
        if not self.flags_unfamiliar:
            return ((piece, None) for piece in self.probabilities_in_pieces(inputs))

        def both(x: Tensor) -> Tensor:
            return torch.cat([self.answers(x), self.unfamiliarity(x)[:, None]], dim=1)

        return ((piece[:, :-1], ~(piece[:, -1] <= 1)) for piece in self.apply(both, inputs))

    def representations(self, inputs: Inputs) -> np.ndarray:
        return np.concatenate(list(self.apply(self.method.represent, inputs)))

    def apply(self, function: Callable[[Tensor], Tensor], inputs: Inputs) -> Iterator[np.ndarray]:
        """`function` of each chunk of x."""
        for start in range(0, len(inputs), _INPUTS_AT_ONCE):
            rows = np.arange(start, min(start + _INPUTS_AT_ONCE, len(inputs)))
            feed = self.frontend.feed(take(inputs, rows))
            with (
                torch.no_grad(),
                progress(f"Predicting {rows[-1] + 1}/{len(inputs)}", len(rows)) as advance,
            ):
                pieces = []
                for x in feed.chunks():
                    pieces.append(function(x).float().cpu().numpy())
                    advance(len(x))
            yield np.concatenate(pieces)
