"""The cues that a fit can adjust for, and what they say about each image's label."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unconfound.audit import measure_cues
from unconfound.backbones.views.extractor import ViewExtractor
from unconfound.console import warn
from unconfound.cues import cue_names, get_cue
from unconfound.cues.available import read_cues
from unconfound.cues.concept import concept_cue
from unconfound.cues.cue import view_cues
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.pipeline.adjustment import Adjustment, adjustment
from unconfound.pipeline.config import Config
from unconfound.pipeline.datasets import Cues, Datasets
from unconfound.pipeline.inputs import Fold
from unconfound.stats.probe import unit_spread

_LEAST_PIXEL_SPREAD = 0.02


class Covariates:
    """These are the cues of views where the model reads views, and otherwise those of pixels.

    The user's concepts join either. They stand alone unless `adjust` is set, or auto reads views.
    """

    def __init__(self, datasets: Datasets, config: Config, extractor: ViewExtractor | None) -> None:
        self._datasets, self._config, self._extractor = datasets, config, extractor
        self._known: dict[tuple[object, ...], Adjustment] = {}
        self._has_views = datasets.frontend.preprocessing.views is not None
        adjust = config.settings.get("adjust")
        has_words = bool(extractor and extractor.text)
        of_views = [c for c in view_cues() if self._has_views and (has_words or not c.needs_words)]
        self.around_object = [cue.name for cue in of_views if cue.surrounds_object]
        asked = [cue for cue in of_views if cue.name in config.ignore]
        for cue in [cue for cue in asked if cue.pixel_cue and adjust is False]:
            warn(f"With adjust=false, --ignore {cue.name} removes only the cue {cue.pixel_cue}.")
            asked.remove(cue)
        self.insisted = [cue.name for cue in (*asked, *map(concept_cue, config.concepts))]

        of_pixels = [cue for cue in map(get_cue, cue_names(removable=True)) if cue.measure]
        usual = [cue.name for cue in of_views or of_pixels if cue.name not in config.keep]
        # The other cues of views are read in what lies around the object.
        self._keeps_surroundings = not set(self.around_object).isdisjoint(config.keep)
        is_usual = adjust or (config.method == "auto" and self._has_views) or not self.insisted
        usual = usual if is_usual and not self._keeps_surroundings else []
        self.names = list(dict.fromkeys([*usual, *self.insisted]))

    @cached_property
    def standing_out(self) -> float:
        """From 0 to 1: how far the images are objects before a background."""
        if not self._has_views or self._keeps_surroundings:
            return 0.0
        is_insisted = not set(self.around_object).isdisjoint(self.insisted)
        return 1.0 if is_insisted else self._photos(()).clarity

    @property
    def faded(self) -> list[str]:
        """The cues that are hardly adjusted for, because no object stands out."""
        is_faint = self._has_views and self.standing_out < 0.5
        return [name for name in self.names if is_faint and name not in self.insisted]

    @property
    def acting(self) -> list[str]:
        return [name for name in self.names if name not in self.faded]

    def adjustment(
        self, ignore: Cues, with_validation: bool = False, names: list[str] | None = None
    ) -> Adjustment:
        """For every labelled row, from what the interventions leave."""
        names = self.names if names is None else names
        if (key := (ignore, with_validation, *names)) not in self._known:
            data, rows = self._datasets.data, torch.arange(len(self._datasets.data.label))
            self._known[key] = adjustment(
                data.task,
                self._values(ignore, names),
                data.label,
                data.clusters,
                rows if with_validation else data.fold.train,
                lambda: self._datasets.for_scoring(ignore, rows).x(rows).cpu().numpy(),
            )
        return self._known[key]

    def offsets(self, ignore: Cues, fold: Fold) -> Tensor:
        """What adjustment adds to each labelled row's logits.

        Where no object stands out the background is the subject, so the cues that were not
        insisted on fade out.
        """
        is_refit = bool(torch.isin(self._datasets.data.fold.val, fold.train).any())
        of_all = self.adjustment(ignore, is_refit).offsets
        if not self._has_views:
            return of_all
        of_insisted = self.adjustment(ignore, is_refit, self.insisted).offsets
        task = self._datasets.data.task
        return task.link(task.mean(torch.lerp(of_insisted, of_all, self.standing_out)))

    def _values(self, ignore: Cues, names: list[str]) -> list[np.ndarray]:
        values = []
        if of_pixels := [name for name in names if name in cue_names()]:
            measured = measure_cues(self._datasets.images(ignore))
            if columns := [measured[name] for name in of_pixels if name in measured]:
                values.append(unit_spread(np.concatenate(columns, axis=1), _LEAST_PIXEL_SPREAD))
        if len(of_pixels) < len(names):
            readings = read_cues(self._photos(ignore))
            values += [reading.scaled for cue, reading in readings.items() if cue.name in names]
        return values

    def _photos(self, ignore: Cues) -> PhotoFeatures:
        assert self._extractor is not None
        views = self._extractor(self._datasets.images(ignore))
        return PhotoFeatures(views, self._extractor.text, self._config.concepts)
