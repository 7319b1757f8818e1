"""Which cues are only side effects of another.

Two shortcuts that both follow the label cannot be told apart by statistics. So one cue explains
another only if intervening on the first takes away the second's power to predict. An
attribute explains a cue that no longer predicts once the attribute's tie is reweighted away.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Generator

from unconfound.audit.attributes import HIDDEN_SITE, AttributeFinding
from unconfound.audit.findings import Finding
from unconfound.audit.labelling import Labelling
from unconfound.audit.measuring import measure_sample
from unconfound.audit.scoring import Guesses, guess_labels
from unconfound.cues import cue_names, get_cue
from unconfound.cues.sample import Sample
from unconfound.stats.association import raking_weights

_MOST_IMAGES = 800
_MOST_PIXELS = 5_000_000
_FEWEST_PER_CLASS = 6
_CLOSE_STRENGTH = 0.1
_CLOSE_CREDIT = 0.3
_EXPLAINED_SHARE = 0.5


class Experiments:
    """Interventions on a small sample, each made once and only when asked for."""

    def __init__(self, sample: Sample, flagged: dict[str, Guesses], seed: int) -> None:
        limit = min(_MOST_IMAGES, _MOST_PIXELS // (sample.size[0] * sample.size[1]))
        # With very many classes, a few well-filled ones say more than one image of each.
        wanted = np.concatenate([*(g.giveaways for g in flagged.values()), sample.classes.numpy()])
        classes = list(dict.fromkeys(wanted.tolist()))[: max(2, limit // _FEWEST_PER_CLASS)]
        self.sample = sample[torch.isin(sample.labels, torch.tensor(classes))][:limit]
        self.seed = seed
        self.names = [name for name in flagged if get_cue(name).learn_transform]
        self.before = self._guess(self.sample, self.names)
        self.after: dict[str, dict[str, Guesses]] = {}
        self.changed: dict[str, Sample] = {}
        self.reach: dict[str, float] = {}

    def settle(self, cause: str, explained: list[str]) -> None:
        """Keep `cause` removed from now on, so that joint effects of two causes are explained."""
        self.names = [name for name in self.names if name not in (cause, *explained)]
        if cause in self.changed:
            self.sample = self.changed[cause]
            self.after, self.changed = {}, {}

    def explains(self, cause: str, effect: str) -> bool:
        return self.removed(cause, effect) >= _EXPLAINED_SHARE

    def removed(self, cause: str, effect: str) -> float:
        """The share of `effect`'s strength that an intervention on `cause` takes away."""
        learn = get_cue(cause).learn_transform
        if learn is None or effect not in self.names:
            return 0.0
        if cause not in self.after:
            transform = learn(self.sample)
            generator = Generator().manual_seed(self.seed)
            changed = self.sample.changed(partial(transform, generator=generator))
            self.after[cause] = self._guess(changed, [n for n in self.names if n != cause])
            self.changed[cause], self.reach[cause] = changed, transform.reach
        before, after = self.before[effect].strength, self.after[cause][effect].strength
        return 1 - max(after, 0) / before if before > 0 else 0.0

    def _guess(self, sample: Sample, names: list[str]) -> dict[str, Guesses]:
        measurements = measure_sample(sample, names)
        labels = sample.labels.numpy()
        return {name: guess_labels(name, measurements, labels, sample, self.seed) for name in names}


def find_causes(flagged: dict[str, Guesses], sample: Sample, seed: int) -> dict[str, str | None]:
    """For each flagged cue, the cue that accounts for it, if any. Causes come in rank order."""
    if len(flagged) < 2 or len(sample.classes) < 2:
        return dict.fromkeys(sorted(flagged, key=lambda name: -flagged[name].strength))
    experiments = Experiments(sample, flagged, seed)
    causes: dict[str, str | None] = {}
    while waiting := [name for name in flagged if name not in causes]:
        strongest = max(flagged[name].strength for name in waiting)
        rivals = [n for n in waiting if flagged[n].strength >= strongest - _CLOSE_STRENGTH]
        cause = _likeliest_cause({name: flagged[name].strength for name in rivals}, experiments)
        explained = [n for n in waiting if n != cause and experiments.explains(cause, n)]
        causes |= {cause: None, **dict.fromkeys(explained, cause)}
        experiments.settle(cause, explained)
    return causes


def _likeliest_cause(rivals: dict[str, float], experiments: Experiments) -> str:
    """The cue that explains most rivals. Of equals, the most local and then the simplest."""
    credit = {
        cause: sum(
            float(np.clip(2 * experiments.removed(cause, effect) - 0.4, 0, 1))
            for effect in rivals
            if effect != cause
        )
        for cause in rivals
    }
    leaders = [name for name in rivals if credit[name] >= max(credit.values()) - _CLOSE_CREDIT]
    top = max(leaders, key=lambda name: (rivals[name], -get_cue(name).complexity))
    equals = [name for name in leaders if name == top or experiments.explains(name, top)]
    return min(equals, key=lambda n: (experiments.reach.get(n, 1.0), get_cue(n).complexity))


def with_side_effects_of(
    attributes: list[AttributeFinding], cues: list[Finding], scored: Mapping[str | None, Labelling]
) -> list[Finding]:
    """The cues, with those marked that predict the label only through a flagged attribute."""
    for attribute in (one for one in attributes if one.flagged):
        explained = [
            cue.name
            for cue in cues
            if cue.is_cause and _is_explained(cue, attribute, scored[cue.label])
        ]
        if attribute.name == HIDDEN_SITE:
            # It may be no more than a background, or one tint, which has a better name.
            explained = [name for name in explained if name in cue_names()]
            explained *= len(explained) > 1
        cues = [replace(c, explained_by=attribute.name) if c.name in explained else c for c in cues]
    return sorted(cues, key=lambda cue: not cue.is_cause)


def _is_explained(cue: Finding, attribute: AttributeFinding, rows: Labelling) -> bool:
    rows = rows[np.arange(len(cue.guesses))]
    y = np.unique(rows.labels, return_inverse=True)[1]
    weights, chance = raking_weights(y, [attribute.numbers[rows.indices]]), 1 / (y.max() + 1)
    lead = weights @ (rows.labels == cue.guesses) - chance
    luck = np.linalg.norm(weights) * np.sqrt(chance * (1 - chance))
    is_lost = lead < _EXPLAINED_SHARE * (cue.score - chance)
    return bool(is_lost or (lead < 2 * luck and attribute.strength > cue.strength))
