"""The cues that a fit can adjust for, and what they say about each image's label."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unconfound.audit import measure_cues
from unconfound.audit.propensity import log_propensities
from unconfound.backbones.views.lens import Lens
from unconfound.console import warn
from unconfound.cues import cue_names, get_cue
from unconfound.cues.photo import BACKGROUND, STYLE, Sight, concept_name
from unconfound.pipeline.config import Config
from unconfound.pipeline.datasets import Cues, Datasets
from unconfound.pipeline.inputs import Fold
from unconfound.stats.probe import unit_spread

_LEAST_PIXEL_SPREAD = 0.02


class Covariates:
    """On views these are the background and the style, and otherwise the cues of pixels.

    The user's concepts join either. They stand alone unless `adjust` is set, or auto reads views.
    """

    def __init__(self, datasets: Datasets, config: Config, lens: Lens | None) -> None:
        self._datasets, self._config, self._lens = datasets, config, lens
        self._known: dict[tuple[object, ...], Tensor] = {}
        self._has_views = datasets.frontend.preprocessing.views is not None
        adjust = config.settings.get("adjust")
        of_photos = [BACKGROUND, *([STYLE] if lens and lens.text else [])] * self._has_views
        asked = [name for name in of_photos if name in config.ignore]
        if adjust is False and BACKGROUND in asked:
            warn("With adjust=false, --ignore background removes only the cue border.")
            asked.remove(BACKGROUND)
        self.insisted = [*asked, *map(concept_name, config.concepts)]

        usual = of_photos or [name for name in cue_names(removable=True) if get_cue(name).measure]
        if self.insisted and not (adjust or (config.method == "auto" and self._has_views)):
            usual = []
        kept = set(config.keep)
        kept |= {STYLE} if BACKGROUND in kept and self._has_views else set()  # It is read there.
        self.names = list(dict.fromkeys([*(n for n in usual if n not in kept), *self.insisted]))

    @cached_property
    def standing_out(self) -> float:
        """From 0 to 1: how far the images are objects before a background."""
        if BACKGROUND in self.insisted or BACKGROUND in self._config.keep:
            return float(BACKGROUND in self.insisted)
        return self._sight(()).clarity if self._has_views else 0.0

    @property
    def faded(self) -> list[str]:
        """The cues that are hardly adjusted for, because no object stands out."""
        is_faint = self._has_views and self.standing_out < 0.5
        return [name for name in self.names if is_faint and name not in self.insisted]

    @property
    def acting(self) -> list[str]:
        return [name for name in self.names if name not in self.faded]

    def log_propensities(
        self, ignore: Cues, with_validation: bool = False, names: list[str] | None = None
    ) -> Tensor:
        """log p(y | cues) of every labelled row, from what the interventions leave."""
        names = self.names if names is None else names
        if (key := (ignore, with_validation, *names)) not in self._known:
            data = self._datasets.data
            pool = torch.arange(len(data.label)) if with_validation else data.fold.train
            values = self._values(ignore, names)
            self._known[key] = log_propensities(values, data.label, data.clusters, pool)
        return self._known[key]

    def offsets(self, ignore: Cues, fold: Fold) -> Tensor:
        """What adjustment adds to each labelled row's logits.

        Where no object stands out the background is the subject, so the cues that were not
        insisted on fade out.
        """
        is_refit = bool(torch.isin(self._datasets.data.fold.val, fold.train).any())
        of_all = self.log_propensities(ignore, is_refit)
        if not self._has_views:
            return of_all
        of_insisted = self.log_propensities(ignore, is_refit, self.insisted)
        return torch.lerp(of_insisted, of_all, self.standing_out).log_softmax(1)

    def _values(self, ignore: Cues, names: list[str]) -> list[np.ndarray]:
        values = []
        if of_pixels := [name for name in names if name in cue_names()]:
            measured = measure_cues(self._datasets.images(ignore))
            if columns := [measured[name] for name in of_pixels if name in measured]:
                values.append(unit_spread(np.concatenate(columns, axis=1), _LEAST_PIXEL_SPREAD))
        if len(of_pixels) < len(names):
            for cue in self._sight(ignore).cues():
                if cue.name in names:
                    # A rare style's small share is mostly noise, which standardising would blow up.
                    is_share = cue.name == STYLE
                    values.append(cue.values if is_share else unit_spread(cue.values))
        return values

    def _sight(self, ignore: Cues) -> Sight:
        assert self._lens is not None
        precision = self._datasets.precision if self._has_views else None
        views = self._lens.views(self._datasets.images(ignore), precision)
        return Sight(views, self._lens.text, self._config.concepts)
