"""What is fixed for the whole of one fit: its data, settings, backbone and feeds."""

from dataclasses import dataclass

from unconfound.backbones.views.lens import Lens
from unconfound.methods import method_class
from unconfound.model.frontend import REGIME_OF, Frontend
from unconfound.pipeline.covariates import Covariates
from unconfound.pipeline.datasets import Supply
from unconfound.pipeline.frontends import choose_backbone, make_frontend
from unconfound.pipeline.inputs import FitData
from unconfound.pipeline.looking import frontend_on_views, lens_for_concepts
from unconfound.pipeline.options import FitSettings, Options
from unconfound.settings import Regime, S, resolve
from unconfound.training.devices import choose_device

_NARROW = 64


@dataclass(frozen=True)
class Setup:
    data: FitData
    options: Options
    settings: FitSettings
    frontend: Frontend
    supply: Supply
    lens: Lens | None  # what looks at photos, for views or for concepts
    covariates: Covariates

    @property
    def has_views(self) -> bool:
        return self.frontend.preprocessing.views is not None

    @property
    def regime(self) -> Regime:
        return self.frontend.preprocessing.regime

    def resolve(self, group: type[S], method: str = "erm") -> S:
        """A class of settings, from what the user gave and the method's defaults."""
        defaults = method_class(method, self.has_views).defaults.get(self.regime, {})
        width = self.frontend.preprocessing.width
        if width is not None and width < _NARROW:
            # Few features have no redundancy for dropout to use, and take larger steps to fit.
            defaults = {**defaults, "dropout": 0.1, "mediator_dropout": 0.1, "lr": 3e-3}
        own = self.options.own_settings if group is method_class(method).Settings else {}
        return resolve(group, self.regime, {**defaults, **self.options.settings, **own})


def set_up(data: FitData, options: Options) -> Setup:
    """Loads the backbone, but sends no image through it."""
    inputs = data.examples.inputs
    kind, backbone = choose_backbone(inputs, options)
    settings = resolve(FitSettings, REGIME_OF[kind], options.settings)
    device = choose_device(options.device)
    if frontend := frontend_on_views(inputs, kind, options, settings, device):
        lens: Lens | None = frontend.lens
    else:
        frontend = make_frontend(inputs, kind, backbone, settings, device)
        lens = lens_for_concepts(inputs, options, settings, device)
    supply = Supply(data, frontend, settings)
    return Setup(data, options, settings, frontend, supply, lens, Covariates(supply, options, lens))
