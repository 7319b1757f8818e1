"""One public function for each command. They return results and leave printing to the caller."""

from typing import TYPE_CHECKING

from unconfound.lazy_imports import lazy_names

if TYPE_CHECKING:
    from unconfound.commands._adapt import adapt
    from unconfound.commands._audit import audit
    from unconfound.commands._check import check
    from unconfound.commands._clean import clean
    from unconfound.commands._evaluate import evaluate
    from unconfound.commands._explain import explain
    from unconfound.commands._export import export
    from unconfound.commands._fit import fit
    from unconfound.commands._methods import methods
    from unconfound.commands._predict import predict
    from unconfound.commands._validate import validate

__all__ = [
    "adapt",
    "audit",
    "check",
    "clean",
    "evaluate",
    "explain",
    "export",
    "fit",
    "methods",
    "predict",
    "validate",
]

__getattr__ = lazy_names(
    __name__,
    adapt="_adapt",
    audit="_audit",
    methods="_methods",
    check="_check",
    clean="_clean",
    evaluate="_evaluate",
    explain="_explain",
    export="_export",
    fit="_fit",
    predict="_predict",
    validate="_validate",
)


def __dir__() -> list[str]:
    return __all__
