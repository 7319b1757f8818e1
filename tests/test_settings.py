import pytest

from unconfound.errors import UnconfoundError
from unconfound.methods import method_class
from unconfound.pipeline.configure import make_config
from unconfound.settings import resolve
from unconfound.training.settings import TrainingSettings


def test_text_becomes_the_declared_type():
    given = {"lr": "1e-2", "epochs": "auto", "widths": "8, 16", "calibrate": "No", "steps": "1000"}
    assert make_config(method=" ERM", settings=given).settings == {
        "lr": 0.01,
        "epochs": None,
        "widths": (8, 16),
        "calibrate": False,
        "steps": 1000,
    }


def test_under_auto_dropout_is_only_the_regulariser():
    def rates(method, **given):
        settings = make_config(method=method, settings=given).settings
        erm, frontdoor = (method_class(name).Settings for name in ("erm", "frontdoor"))
        return (
            resolve(erm, "features", settings).dropout,
            resolve(frontdoor, "features", settings).mediator_dropout,
        )

    assert rates("auto", dropout=0.1) == (0.1, 0.5)
    assert rates("auto", mediator_dropout=0.2) == (0.5, 0.2)


def test_each_regime_has_its_own_default():
    sizes = [
        resolve(TrainingSettings, regime, {}).batch_size for regime in ("features", "finetune")
    ]
    assert sizes == [128, 32]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"method": "erm", "settings": {"s_dim": 3}}, "no setting 's_dim'"),
        ({"settings": {"lr": "fast"}}, "'lr' should be a valid number, not 'fast'"),
        ({"settings": {"lr": "nan"}}, "'lr' should be a finite number"),
        ({"settings": {"optimiser": "lion"}}, "should be 'adamw'"),
        ({"settings": {"dropout": 1}}, "less than 1"),
        ({"finetune": "perhaps"}, "'finetune' should be a valid boolean"),
        ({"settings": {"widths": "8,0"}}, "'widths' should be greater than or equal to 1"),
        ({"epochs": 0}, "or equal to 1"),
        ({"epochs": 2.5}, "valid integer"),
        ({"method": "csg-indep"}, "Did you mean 'csg-ind'"),
        ({"ignore": "color", "keep": ["colour"]}, "both ignored and kept"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(UnconfoundError, match=message):
        make_config(**options)
