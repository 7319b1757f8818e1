from dataclasses import replace

import numpy as np
import pytest
import torch
import toy

from unconfound import UnconfoundError, UnconfoundWarning
from unconfound.commands.evidence import gather_evidence
from unconfound.data.examples import Examples
from unconfound.data.sources import ArrayImages
from unconfound.model.summary import summarise
from unconfound.pipeline.adjustment import adjustment
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_on
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import set_up
from unconfound.report.fit import fit_report


def vectors(count, tie, seed=0):
    """The site is plainer than the class."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    sites = np.where(rng.random(count) < tie, y, 1 - y)
    x = rng.normal(size=(count, 4)) + np.c_[2 * y, 6 * sites, 0 * y, 0 * y]
    columns = {"Site": sites, "id": np.char.add("x", np.arange(count).astype(str)), "code": y}
    attributes = {name: values.astype(str) for name, values in columns.items()}
    return Examples(x.astype(np.float32), y.astype(str), attributes=attributes)


def images(count, tie):
    """Noise in the site's tint, which shows nothing of the class."""
    examples = vectors(count, tie)
    tints = np.array([[1, 0.5, 0.5], [0.5, 0.5, 1]])[examples.attributes["Site"].astype(int)]
    pixels = np.random.default_rng(0).integers(0, 255, (count, 8, 8, 3)) * tints[:, None, None]
    return replace(examples, inputs=ArrayImages(pixels.astype(np.uint8)))


def fitted_on(examples, settings=(), **options):
    config = make_config(**{"epochs": 4} | options, settings=toy.TINY | dict(settings))
    setup = set_up(read_data(examples, None, config), config)
    return setup, fit_on(setup, always_audit=True)


def test_a_model_that_ignores_the_site_holds_when_the_tie_turns():
    test = vectors(400, 0, seed=1)

    def accuracy(**options):
        model = toy.fit(vectors(600, 0.93), epochs=15, **options).model
        return (model.probabilities(test.inputs).argmax(1) == test.labels.astype(int)).mean()

    assert accuracy() < 0.5 and accuracy(ignore="site") > 0.7


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"ignore": "sight"}, "no cue or attribute 'sight'"),
        ({"keep": "hidden_site"}, "no cue or attribute"),
        ({"ignore": "id"}, "identifier"),
        ({"ignore": "code"}, "gives the label"),
        ({"ignore": "site", "keep": "SITE"}, "both ignored and kept"),
    ],
)
def test_what_cannot_be_ignored_is_refused(options, said):
    with pytest.raises(UnconfoundError, match=said):
        toy.fit(vectors(60, 0.9), **options)


def test_auto_removes_a_flagged_attribute_unless_it_is_kept():
    record = fitted_on(images(120, 0.9))[1].model.record
    assert record.adjusted_for == ["Site"] and not record.recipe.ignore
    assert "trained without it" in record.attributes[0] and "restates" in record.attributes[-1]
    assert "too few counter-examples" in summarise(record)[1]
    kept = fitted_on(images(120, 0.9), keep="site")[1].model.record
    assert (kept.adjusted_for, kept.balanced) == ([], None)


def test_the_first_figure_of_a_model_of_the_site_is_chance():
    with pytest.warns(UnconfoundWarning, match="left in.*--ignore Site"):
        fitted = fitted_on(images(400, 0.88), {"val_fraction": 0.5}, method="erm")[1]
    record = fitted.model.record
    assert record.validation.accuracy > 0.8
    assert record.balanced.accuracy == pytest.approx(0.5, abs=0.05)
    assert "Site reweighted away" in summarise(record)[1]
    page = fit_report(fitted.model, gather_evidence(fitted))
    assert page.index("reweighted away") < page.index("it is right on")


def test_a_class_with_a_site_of_its_own_gets_no_offset():
    y, rows = torch.arange(300) % 3, torch.arange(300)
    sites = torch.where((rows < 30) & (y < 2), 1 - y, y).numpy()
    task = toy.fit(*toy.blobs(), epochs=1).model.task
    shares = adjustment(task, [], [sites], y, rows.numpy(), rows, None).offsets.exp()
    assert shares[:, 2].numpy() == pytest.approx(1 / 3, abs=1e-3)
    assert shares[sites == 0, 0].min() > 0.5
