"""A number and several labels, through fit's page, check and explain."""

import json

import numpy as np
import pytest
import toy
from PIL import Image

from unconfound import UnconfoundError, commands
from unconfound.commands._fit import save
from unconfound.commands.evidence import gather_evidence

WORDS = {
    "number": ("mean absolute error", "coverage of the intervals"),
    "labels": ("mean ROC AUC", "share with every label right"),
}


def write_list(folder, task, count, seed):
    """The number follows the bar's brightness. The labels are its direction and that brightness."""
    folder.mkdir()
    images, directions = toy.bars(count, classes=2, seed=seed)
    levels, lines = np.random.default_rng(seed).uniform(0.4, 1, count), ["path,label"]
    for row, (image, direction, level) in enumerate(zip(images, directions, levels, strict=True)):
        Image.fromarray(np.uint8(image * level)).save(folder / f"{row}.png")
        names = ["upright"] * direction + ["bright"] * int(level > 0.7)
        lines.append(f"{row}.png,{100 * level if task == 'number' else ';'.join(names) or 'none'}")
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


@pytest.mark.parametrize("task", WORDS)
def test_a_task_is_reported_checked_and_explained(task, tmp_path):
    data, new = write_list(tmp_path / "a", task, 100, 0), write_list(tmp_path / "b", task, 40, 1)
    model, (score, measure) = tmp_path / "model", WORDS[task]
    settings = {"val_fraction": 0.3}
    fitted = toy.fit(data, task=task, epochs=10, settings=settings)
    save(fitted.model, gather_evidence(fitted), model, overwrite=False)
    page = (model / "report.html").read_text("utf-8")
    assert f"its {score} is" in page and "alidation accuracy" not in page

    assert commands.check(model, new, out=tmp_path / "check").reliance["brightness"] > 0.1
    like = commands.check(model, new, reliance=False)
    labelled = commands.check(model, new, labels=new, reliance=False)
    low, high = like.estimated_accuracy
    assert measure in like.text() and low <= labelled.labelled.accuracy <= high
    noise = np.random.default_rng(0).integers(0, 256, (30, 12, 12, 3), dtype=np.uint8)
    assert commands.check(model, noise, reliance=False).estimated_accuracy[0] < low - 0.1

    commands.explain(model, tmp_path / "b/1.png", tmp_path / "why", reference=data, copies=2)
    (image,) = json.loads((tmp_path / "why/explanation.json").read_text())["images"]
    nearest = [found["label"] for found in image["neighbours"]["representation"]]
    if task == "number":
        assert " to " in image["label"] and all(40 <= float(label) <= 100 for label in nearest)
    else:
        assert all("upright" in label for label in [image["label"], *nearest])
        new.write_text(new.read_text().replace("none", ""))
        with pytest.raises(UnconfoundError, match="Write 'none'"):
            commands.check(model, new, labels=new)
