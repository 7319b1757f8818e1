import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]

# The models in the tests are tiny, and the test workers already use every core.
torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNCONFOUND_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture
def own_registers(monkeypatch):
    """Methods, cues and benchmarks that the test registers are forgotten after it."""
    from unconfound.benchmarks import benchmark
    from unconfound.cues import cue
    from unconfound.methods import base
    from unconfound.pipeline.steps import step

    for module, register in ((base, "_METHODS"), (cue, "_CUES"), (benchmark, "_BENCHMARKS")):
        monkeypatch.setattr(module, register, dict(getattr(module, register)))
    monkeypatch.setattr(step, "_STEPS", list(step._STEPS))
    yield
    for name in [name for name in sys.modules if name.startswith("unconfound_plugin_")]:
        del sys.modules[name]


@pytest.fixture
def real_data():
    """The folder of public data sets that a few tests want."""
    folder = os.environ.get("UNCONFOUND_TEST_DATA")
    if not folder:
        pytest.skip("set UNCONFOUND_TEST_DATA to run this test on real data")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("install Chromium to test the pages in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)
