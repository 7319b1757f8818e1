"""One public function for each command. They return results and leave printing to the caller."""

from unconfound.commands.auditing import audit
from unconfound.commands.catalogue import methods
from unconfound.commands.evaluating import evaluate
from unconfound.commands.explaining import explain
from unconfound.commands.exporting import export
from unconfound.commands.fitting import fit
from unconfound.commands.predicting import predict

__all__ = ["audit", "evaluate", "explain", "export", "fit", "methods", "predict"]
