from collections import Counter

import numpy as np
import pytest
import tiny_backbones
from PIL import Image

from unconfound.benchmarks import bench
from unconfound.benchmarks.benchmark import benchmark_class
from unconfound.benchmarks.datasets.sites import PAIRS


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One field. Its classes are red and blue, and its second site is darker."""
    folder = tmp_path_factory.mktemp("data") / "sites" / "solar"
    folder.mkdir(parents=True)
    rng, lines = np.random.default_rng(0), ["path,label,site"]
    for number in range(144):
        label, site = number % 2, number // 2 % 2
        pixels = rng.integers(60, size=(32, 32, 3)) + 60 * (1 - site)
        pixels[..., 2 * label] += 120
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{('red', 'blue')[label]},{PAIRS['solar'][site]}")
    (folder / "list.csv").write_text("\n".join(lines))
    return folder.parents[1]


@pytest.mark.parametrize(("profile", "rare"), [("default", 2), ("raised", 10)])
def test_a_class_trains_mostly_on_one_site_and_is_tested_on_both(data, profile, rare):
    kind = benchmark_class("sites-confounded")
    task = kind(data, kind.profiles[profile])
    training, test = task.training("solar-site-0"), task.test("solar")
    cells = Counter(zip(training.labels, training.attributes["site"], strict=True))
    assert cells["blue", "mono"] > 20 and cells["red", "poly"] > 20
    assert cells["blue", "poly"] == cells["red", "mono"] == rare
    assert set(Counter(zip(test.labels, test.groups, strict=True)).values()) == {12}
    assert not set(training.inputs.paths) & set(test.inputs.paths)
    assert not task.training("solar-none-0").attributes


@pytest.mark.parametrize("name", ["sites", "sites-confounded"])
def test_end_to_end(data, tmp_path, name):
    backbone = str(tiny_backbones.write_resnet(tmp_path))
    settings = {"backbone": backbone, "image_size": 32, "precision": "float32"}
    asked = {"methods": ["erm"], "splits": ["solar"], "seeds": 1, "jobs": 1, "settings": settings}
    (scores,) = bench(name, data=data, out=tmp_path / "out", **asked).scores
    assert scores.get("labelled", scores["accuracy"]) > 0.6
