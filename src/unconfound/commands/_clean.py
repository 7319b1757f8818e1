"""`unconfound clean`"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from unconfound.commands.models import PathLike, open_model
from unconfound.inspection.check.reference import Reference
from unconfound.methods.frontdoor.method import FrontDoor
from unconfound.model import Model
from unconfound.model.folder import check_destination
from unconfound.model.ood import Familiarity
from unconfound.model.storage import save_model
from unconfound.report.fit import fit_report


def clean(model: PathLike, out: PathLike, *, overwrite: bool = False) -> None:
    """Copy a model to `out`, with statistics in place of all that it holds of single images."""
    folder = Path(out).expanduser()
    check_destination(folder, overwrite)
    loaded = open_model(model, "cpu", None)
    forget_single_images(loaded)
    save_model(loaded, folder, overwrite, fit_report(loaded, None))


def forget_single_images(model: Model) -> None:
    if reference := Reference.kept_in(model):
        if (rule := reference.familiarity) and rule.holds_rows:
            rule = Familiarity.fit(rule.known.astype(np.float32))
        model.reference = replace(reference, familiarity=rule).to_arrays()
    # Only the models of formats 1 and 2, which have no hashes, kept real draws of x'.
    if isinstance(model.method, FrontDoor) and not model.seen:
        model.method.fill_bank(model.method.bank)
    model.gallery = {}
    model.record = replace(model.record, gallery=None, job=None)  # A job of format 2 has paths.
