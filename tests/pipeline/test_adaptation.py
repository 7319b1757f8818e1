from dataclasses import replace

import numpy as np
import pytest
import toy

from unconfound import Classifier, ExportedModel, UnconfoundError, commands
from unconfound.cli import run as run_command
from unconfound.data.examples import Examples
from unconfound.model.record import Record
from unconfound.model.site import Site
from unconfound.model.storage import load_model, save_model
from unconfound.model.summary import summarise
from unconfound.pipeline.adaptation import adapted


def fit(X, y, **given):
    settings = {"batch_size": 32, "checks": 1, "hidden": 64, "lr": 0.01, "dropout": 0}
    return Classifier("erm", epochs=10, settings=settings).fit(X, y, **given)


def new_site(count=150, seed=1, width=64):
    """Moved towards class 1, and in directions that no class has."""
    X, y = toy.blobs(count, width=width, seed=seed)
    return X + np.float32(np.r_[0, 6, 0, np.ones(width - 3)]), y


def answers(model, inputs):
    return model.probabilities(inputs).argmax(1)


@pytest.mark.parametrize("method", ["auto", "view-probes", "csg-ind", "frontdoor"])
def test_a_fit_gains_from_a_shifted_target_and_counts_the_answers_that_changed(method):
    (X, y), (target, truth) = toy.blobs(150, width=64), new_site()
    model = toy.fit(X, y, target=target, method=method, epochs=20).model
    before, after = answers(replace(model, site=None), target), answers(model, target)
    assert (after == truth).mean() > max(0.85, (before == truth).mean() + 0.05)

    record = Record.from_json(model.record.to_json())
    changed, favoured = (before != after).sum(), record.adaptation.classes[1]
    assert (favoured.before, favoured.after) == ((before == 1).sum(), (after == 1).sum())
    assert favoured.lost == ((before == 1) & (after != 1)).sum() > 0
    assert f"Adapting changed {changed} of 150 target answers" in "\n".join(summarise(record))


def turned_site(count, seed):
    """Moved, with half of the classes' old separation, and as much along new directions."""
    X, y = toy.blobs(count, width=64, seed=seed)
    means = np.stack([X[y == k].mean(0) for k in range(3)])
    return X + (np.roll(means, 8, axis=1) - 0.7 * means)[y] + 1, y


def test_a_site_that_shows_the_classes_differently_gains_more_than_its_offset():
    model = adapted(toy.fit(*toy.blobs(150, width=64), epochs=20).model, turned_site(300, 1)[0])
    only_offset = replace(model, site=Site.shifted(model.site.offset, 3))
    later, truth = turned_site(600, 2)
    gain = (answers(model, later) == truth).mean() - (answers(only_offset, later) == truth).mean()
    assert gain > 0.1


def test_neither_a_site_that_lacks_a_class_nor_labelled_images_self_train():
    model, (X, y) = toy.fit(*toy.blobs(150, width=64), epochs=20).model, toy.blobs(150, 3, 64, 1)
    site = adapted(model, X[y == 0] + np.float32(np.r_[0, 0, 0, [0.4] * 61])).site
    assert site.offset.any() and not site.weights.any()

    X, y = turned_site(90, 1)
    labelled = Examples(X, model.task.words(np.eye(3)[y]))
    with_them, alone = (adapted(model, others, labelled) for others in (X, None))
    assert with_them.probabilities(X) == pytest.approx(alone.probabilities(X))
    assert alone.record.target_labels.accuracy_without < 0.9


def test_adapting_again_replaces_the_earlier_site():
    model = toy.fit(*toy.blobs(150, width=64)).model
    home, away = toy.blobs(90, width=64, seed=2)[0], new_site()[0]
    again = adapted(adapted(model, away), home)
    assert again.probabilities(home) == pytest.approx(model.probabilities(home), abs=1e-6)
    assert "No offset was found" in "\n".join(summarise(again.record))


def test_a_method_with_its_own_use_for_a_target_is_compared_with_erm():
    X, y = toy.blobs()
    model = toy.fit(X, y, method="dann", target=X + 1, settings={"baseline": True}).model
    assert (model.record.adaptation.against, model.record.adaptation.images) == ("erm", 90)
    assert model.site is None


def test_labels_set_a_numbers_interval_anew():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 300, 16)).astype(np.float32)
    model = toy.fit(X, X[:, 0].astype(float), task="number", epochs=20).model
    truth = new[:, 0] + rng.normal(size=300)
    labelled = Examples(new[:60], truth[:60], task="number")

    def coverage(model):
        _, low, high = model.probabilities(new[60:]).T
        return np.mean((low <= truth[60:]) & (truth[60:] <= high))

    assert coverage(model) < 0.7 < 0.8 < coverage(adapted(model, new, labelled))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A model on pixels, and washed-out images with a cast."""
    root = tmp_path_factory.mktemp("site")
    photos = toy.write_folder(root / "photos", *toy.bars(90))
    commands.fit(photos, root / "model", method="erm", epochs=12, settings=toy.TINY)
    images, labels = toy.bars(60, seed=1)
    images = (0.3 * images + [150, 90, 20]).astype(np.uint8)
    toy.write_folder(root / "new", images[:45], labels[:45])
    toy.write_folder(root / "few", images[45:], labels[45:])
    return root


def test_adapt_writes_an_ordinary_model_that_exports_and_knows_its_labelled_images(site, capsys):
    out, new, few = site / "adapted", site / "new", site / "few"
    line = ["adapt", site / "model", new, "--labels", few, "--out", out]
    assert run_command(list(map(str, line))) == 0
    assert "Learnt from 15 labelled" in capsys.readouterr().out
    before, after = (commands.evaluate(m, new, reliance=False) for m in (site / "model", out))
    assert after.to_json()["accuracy"] > before.to_json()["accuracy"]
    with pytest.raises(UnconfoundError, match=r"seen|trained"):
        commands.evaluate(out, few, reliance=False)

    commands.export(out, site / "adapted.onnx")
    paths = sorted(new.rglob("*.png"))
    exported = ExportedModel(site / "adapted.onnx").predict_proba(paths)
    assert exported == pytest.approx(Classifier.load(out).predict_proba(paths), abs=1e-4)


def test_too_few_images_are_refused_with_the_way_out(site, tmp_path):
    with pytest.raises(UnconfoundError, match=r"at least 30 images.*there are 15.*--labels"):
        commands.adapt(site / "model", [site / "few"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_model_without_statistics_is_adapted_with_a_reference(site, tmp_path):
    old = tmp_path / "old"
    save_model(replace(load_model(site / "model"), statistics=None), old, overwrite=False)
    with pytest.raises(UnconfoundError, match="--reference"):
        commands.adapt(old, [site / "new"], tmp_path / "out")
    record = commands.adapt(old, [site / "new"], tmp_path / "out", reference=site / "photos")
    assert record["adaptation"]["shift"] > 0


def test_a_few_labels_outweigh_the_source_where_the_target_lies():
    X, y = toy.blobs(300)
    target, shapes = toy.blobs(150, seed=1)
    target[:, 7] += 8
    truth = (shapes + 1) % 3
    fitted = fit(X, y, target_labels=(target[:12], truth[:12]))
    assert fitted.score(target[12:], truth[12:]) > 0.8
    figures = fitted.record_["target_labels"]
    assert figures["count"] == 12 and figures["accuracy"] > 0.7 > 0.3 > figures["accuracy_without"]


def test_labels_that_can_only_be_memorised_get_a_low_figure():
    X, y = toy.blobs(90, width=64)
    rng = np.random.default_rng(1)
    noise, labels = rng.normal(size=(24, 64)).astype(np.float32), rng.integers(3, size=24)
    fitted = fit(X, y, target_labels=(noise, labels))
    assert fitted.score(noise, labels) > 0.9 > 0.6 > fitted.record_["target_labels"]["accuracy"]


def test_a_list_is_read_without_its_empty_rows_and_resume_notices_a_change(tmp_path):
    photos = toy.write_folder(tmp_path / "photos", *toy.bars(18))
    paths = sorted(toy.write_folder(tmp_path / "new", *toy.bars(4, seed=1)).rglob("*.png"))
    listed, settings = tmp_path / "to-label.csv", toy.TINY | {"gallery": 0}

    def run(*labels, **flags):
        rows = [f"{path},{label}\n" for path, label in zip(paths, labels, strict=True)]
        listed.write_text("".join(["path,label\n", *rows]))
        options = {"method": "erm", "epochs": 1, "settings": settings} | flags
        return commands.fit(photos, tmp_path / "model", target_labels=listed, **options)

    with pytest.raises(UnconfoundError, match="no labels yet"):
        run("", "", "", "")
    with pytest.raises(UnconfoundError, match="not among the model's classes: 'cat'"):
        run("0", "cat", "", "")
    assert run("0", "", "", "2")["target_labels"]["count"] == 2
    assert run("0", "", "", "2", resume=True)["recipe"]["target_labels"]
    with pytest.raises(UnconfoundError, match="these differ: data"):
        run("1", "", "", "2", resume=True)
