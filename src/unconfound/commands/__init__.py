"""One public function for each command. They return results and leave printing to the caller."""

from typing import TYPE_CHECKING

from unconfound.late import late_names

if TYPE_CHECKING:
    from unconfound.commands.auditing import audit
    from unconfound.commands.catalogue import methods
    from unconfound.commands.checking import check
    from unconfound.commands.evaluating import evaluate
    from unconfound.commands.explaining import explain
    from unconfound.commands.exporting import export
    from unconfound.commands.fitting import fit
    from unconfound.commands.predicting import predict

__all__ = ["audit", "check", "evaluate", "explain", "export", "fit", "methods", "predict"]

__getattr__ = late_names(
    __name__,
    audit="auditing",
    methods="catalogue",
    check="checking",
    evaluate="evaluating",
    explain="explaining",
    export="exporting",
    fit="fitting",
    predict="predicting",
)


def __dir__() -> list[str]:
    return __all__
