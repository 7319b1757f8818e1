"""What is fixed for the whole of one fit: its data, settings, backbone and feeds."""

from dataclasses import dataclass

from unconfound.backbones.views.extractor import ViewExtractor
from unconfound.cues.cue import view_cues
from unconfound.methods import method_class
from unconfound.model.frontend import Frontend
from unconfound.model.record import Request
from unconfound.pipeline.backbone import choose_frontend, extractor_for_concepts
from unconfound.pipeline.config import Config
from unconfound.pipeline.covariates import Covariates
from unconfound.pipeline.datasets import Datasets
from unconfound.pipeline.inputs import FitData
from unconfound.pipeline.settings import FitSettings
from unconfound.settings import Regime, S, names_in, resolve

_NARROW = 64


@dataclass(frozen=True)
class Setup:
    data: FitData
    config: Config
    settings: FitSettings
    frontend: Frontend
    datasets: Datasets
    extractor: ViewExtractor | None  # what looks at photos, for views or for concepts
    covariates: Covariates

    @property
    def has_views(self) -> bool:
        return self.frontend.preprocessing.views is not None

    @property
    def regime(self) -> Regime:
        return self.frontend.preprocessing.regime

    @property
    def request(self) -> Request:
        """The config as the record keeps it. Cues that only views show count only with views."""
        config = self.config
        values = {name: getattr(config, name) for name in names_in(Request)}
        if not isinstance(config.backbone, str):
            values["backbone"] = type(config.backbone).__name__
        unseen = [] if self.has_views else [cue.name for cue in view_cues()]
        for key in ("ignore", "keep"):
            values[key] = [n for n in values[key] if n not in unseen]
        values["concepts"] = list(config.concepts)
        return Request(**values)

    def resolve(self, group: type[S], method: str = "erm") -> S:
        """A class of settings, from what the user gave and the method's defaults."""
        defaults = method_class(method, self.has_views).defaults.get(self.regime, {})
        width = self.frontend.preprocessing.width
        if width is not None and width < _NARROW:
            # Few features have no redundancy for dropout to use, and take larger steps to fit.
            defaults = {**defaults, "dropout": 0.1, "mediator_dropout": 0.1, "lr": 3e-3}
        return resolve(group, self.regime, {**defaults, **self.config.settings})


def set_up(data: FitData, config: Config, loaded: Frontend | None = None) -> Setup:
    """Loads the backbone, unless `loaded` holds it, and tries its precision on a few images."""
    inputs = data.examples.inputs
    frontend = choose_frontend(inputs, config, loaded)
    spec = frontend.preprocessing
    settings = resolve(FitSettings, spec.regime, config.settings)
    extractor = frontend.views or extractor_for_concepts(inputs, config, settings)
    datasets = Datasets(data, frontend, settings)
    covariates = Covariates(datasets, config, extractor)
    return Setup(data, config, settings, frontend, datasets, extractor, covariates)
