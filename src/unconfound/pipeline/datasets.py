"""The feeds of one fit. Candidates share them, so nothing is decoded or extracted twice."""

from functools import cached_property

from torch import Tensor

from unconfound.cues import IntervenedImages, Intervention
from unconfound.data.images import Images
from unconfound.model.frontend import Frontend
from unconfound.pipeline.inputs import FitData
from unconfound.pipeline.settings import FitSettings
from unconfound.training.augment import AUGMENTATIONS
from unconfound.training.feeds import BatchTransform, CopiesFeed, Feed, PixelFeed, SubsetFeed

Cues = tuple[str, ...]


class Datasets:
    def __init__(self, data: FitData, frontend: Frontend, settings: FitSettings) -> None:
        self.data, self.frontend, self.settings = data, frontend, settings
        self._interventions: dict[Cues, Intervention] = {}
        self._copies: dict[tuple[Cues, int], Feed] = {}
        self._scoring: dict[tuple[Cues, bytes], Feed] = {}

    @cached_property
    def plain(self) -> Feed:
        return self.frontend.feed(self.data.examples.inputs, keep=True)

    @cached_property
    def _masked(self) -> Feed:
        """Predictions have only the view that is found, so training draws that one too."""
        given = self.frontend.feed(self.data.images, keep=True, masks=self.data.masks)
        return CopiesFeed([given, self.plain])

    @cached_property
    def target(self) -> Feed | None:
        target = self.data.target
        return None if target is None else self.frontend.feed(target, keep=True)

    def through(self, frontend: Frontend) -> "Datasets":
        """The same images and interventions, as another frontend's x."""
        other = Datasets(self.data, frontend, self.settings)
        other._interventions = self._interventions
        return other

    def intervention(self, ignore: Cues) -> Intervention:
        if ignore not in self._interventions:
            # Learnt from the training rows alone, as it reads their labels.
            size, rows = self.frontend.preprocessing.image_size, self.data.fold.train.numpy()
            self._interventions[ignore] = Intervention.fit(
                ignore, self.data.images.subset(rows), self.data.strata.numpy()[rows], size, seed=0
            )
        return self._interventions[ignore]

    def images(self, ignore: Cues, copy: int = 0) -> Images:
        images = self.data.images
        return IntervenedImages(images, self.intervention(ignore), copy) if ignore else images

    def for_training(self, ignore: Cues) -> Feed:
        """Pixels get a new intervention at each step; frozen features a few cached ones."""
        if isinstance(self.plain, PixelFeed):
            return self._randomised(self.plain, ignore)
        if not ignore:
            return self.plain if self.data.masks is None else self._masked
        return CopiesFeed([self._copy(ignore, copy) for copy in range(self.settings.copies)])

    def target_for_training(self, ignore: Cues) -> Feed | None:
        """Only pixels are intervened on and augmented."""
        feed = self.target
        return self._randomised(feed, ignore) if isinstance(feed, PixelFeed) else feed

    def for_scoring(self, ignore: Cues, rows: Tensor) -> Feed:
        """One fixed version of these rows."""
        if not ignore:
            return SubsetFeed(self.plain, rows)
        if (ignore, 0) in self._copies:
            return SubsetFeed(self._copies[ignore, 0], rows)
        key = (ignore, rows.numpy().tobytes())
        if key not in self._scoring:
            images = self.images(ignore).subset(rows.numpy())
            self._scoring[key] = self.frontend.feed(images, keep=True)
        return self._scoring[key]

    def forget(self, ignore: Cues) -> None:
        """Free the copies of an intervention that will not be trained on again."""
        self._copies = {key: feed for key, feed in self._copies.items() if key[0] != ignore}

    def _copy(self, ignore: Cues, copy: int) -> Feed:
        if (ignore, copy) not in self._copies:
            images = self.images(ignore, copy)
            masks = self.data.masks if copy else None  # The first copy is also the one scored.
            self._copies[ignore, copy] = self.frontend.feed(images, keep=True, masks=masks)
        return self._copies[ignore, copy]

    def _randomised(self, feed: PixelFeed, ignore: Cues) -> Feed:
        transforms: list[BatchTransform] = [self.intervention(ignore)] if ignore else []
        transforms += AUGMENTATIONS[self.settings.augment]
        return PixelFeed(feed.store, feed.grey, feed.device, transforms)
