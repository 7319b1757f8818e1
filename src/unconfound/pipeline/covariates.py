"""The cues and attributes that a fit can adjust for, and what they say about each image's label."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unconfound.audit import Audit, measure_cues
from unconfound.audit.attributes import HIDDEN_SITE
from unconfound.backbones.views.extractor import ViewExtractor
from unconfound.console import warn
from unconfound.cues import cue_names, get_cue
from unconfound.cues.available import read_cues
from unconfound.cues.concept import concept_cue
from unconfound.cues.cue import view_cues
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.pipeline.adjustment import Adjustment, adjustment
from unconfound.pipeline.attributes import ignored_attributes, is_among
from unconfound.pipeline.config import Config
from unconfound.pipeline.datasets import Cues, Datasets
from unconfound.pipeline.inputs import Fold
from unconfound.stats.neighbours import nearest
from unconfound.stats.probe import unit_spread

_LEAST_PIXEL_SPREAD = 0.02


class Covariates:
    """These are the cues of views where the model reads views, and otherwise those of pixels.

    Concepts and attributes join either. They stand alone unless `adjust` is set, or auto reads
    views.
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
        self._asked = [cue.name for cue in (*asked, *map(concept_cue, config.concepts))]
        # Each removed attribute's group of every labelled row.
        self.attributes = ignored_attributes(datasets.data, config, has_views=extractor is not None)

        of_pixels = [cue for cue in map(get_cue, cue_names(removable=True)) if cue.measure]
        usual = [cue.name for cue in of_views or of_pixels if cue.name not in config.keep]
        # The other cues of views are read in what lies around the object.
        self._keeps_surroundings = not set(self.around_object).isdisjoint(config.keep)
        self._usual = [] if self._keeps_surroundings else usual
        self._always_usual = adjust or (config.method == "auto" and self._has_views)

    def add_attributes(self, audit: Audit) -> None:
        """Remove those that the audit flags, under auto or if they were asked for."""
        config = self._config
        # Hidden sites may be no more than a cue that is to be kept.
        keeps_cue = any(cue.flagged and cue.name in config.keep for cue in audit.cues)
        for found in (one for one in audit.attributes if one.flagged):
            is_kept = self.is_kept(found.name) or (found.name == HIDDEN_SITE and keeps_cue)
            if is_among(found.name, config.ignore) or (config.method == "auto" and not is_kept):
                self.attributes[found.name] = self._for_all_rows(found.numbers)
        # What is kept stays in the cues that show it.
        shown = {c.name for c in audit.cues if c.explained_by and self.is_kept(c.explained_by)}
        is_all = not shown.isdisjoint(self.around_object)
        self._usual = [] if is_all else [name for name in self._usual if name not in shown]

    def is_kept(self, attribute: str) -> bool:
        return is_among(attribute, self._config.keep)

    @property
    def insisted(self) -> list[str]:
        """What is adjusted for in full, and without a contest."""
        return list(dict.fromkeys([*self._asked, *self.attributes]))

    @property
    def names(self) -> list[str]:
        usual = self._usual if self._always_usual or not self.insisted else []
        return list(dict.fromkeys([*usual, *self.insisted]))

    @cached_property
    def standing_out(self) -> float:
        """From 0 to 1: how far the images are objects before a background."""
        if not self._has_views or self._keeps_surroundings:
            return 0.0
        is_insisted = not set(self.around_object).isdisjoint(self._asked)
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
                [groups for name, groups in self.attributes.items() if name in names],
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
        # An attribute may have a cue's name, which does not make that cue insisted on.
        cues = [*self._asked, *(self._usual if self._always_usual else [])]
        names = [name for name in names if name in cues or name not in self.attributes]
        if of_pixels := [name for name in names if name in cue_names()]:
            measured = measure_cues(self._datasets.images(ignore))
            if columns := [measured[name] for name in of_pixels if name in measured]:
                values.append(unit_spread(np.concatenate(columns, axis=1), _LEAST_PIXEL_SPREAD))
        if len(of_pixels) < len(names):
            readings = read_cues(self._photos(ignore))
            values += [reading.scaled for cue, reading in readings.items() if cue.name in names]
        return values

    def _for_all_rows(self, groups: np.ndarray) -> np.ndarray:
        """A row that the audit did not sample takes the group of the most alike that it did."""
        if (known := groups >= 0).all():
            return groups
        whole, filled = self._photos(()).views["whole"], groups.copy()
        filled[~known] = groups[known][nearest(whole[~known], whole[known], 1)[0][:, 0]]
        return filled

    def _photos(self, ignore: Cues) -> PhotoFeatures:
        assert self._extractor is not None
        views = self._extractor(self._datasets.images(ignore), self._datasets.data.masks)
        return PhotoFeatures(views, self._extractor.text, self._config.concepts)
