"""V-REx (Krueger et al., 2021) as a plugin: the mean of the groups' risks, plus their variance.

unconfound bench pacs-confounded --data DATA --plugin examples/vrex.py --methods erm,vrex
"""

from dataclasses import dataclass

from torch import Tensor

from unconfound.methods import Batch, Erm, ErmSettings, Needs, register_method, setting, whole_batch


@dataclass(frozen=True)
class VrexSettings(ErmSettings):
    penalty: float = setting(1.0, "Weight of the variance of the groups' risks.", at_least=0)


@register_method
class Vrex(Erm):
    name = "vrex"
    summary = "Evens out the risk across groups."
    Settings = VrexSettings
    needs = Needs(groups=True, balanced_groups=True)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        losses = whole_batch(-batch.log_likelihood(self(batch.x)))
        group = whole_batch(batch.group).unique(return_inverse=True)[1]
        counts = group.bincount()
        risks = losses.new_zeros(len(counts)).index_add(0, group, losses) / counts
        return {"risk": risks.mean(), "variance": self.settings.penalty * risks.var(correction=0)}
