from functools import partial

import numpy as np
import pytest
import torch
import toy
from tiny_methods import build
from torch import optim

from unconfound.backbones.small import for_convolution
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.methods import Needs
from unconfound.training import loop
from unconfound.training.batches import Batches, TrainingSet, same_class_partners
from unconfound.training.devices import choose_device, without_denormals
from unconfound.training.feeds import CopiesFeed, JoinedFeed, PixelFeed, PixelStore, VectorFeed
from unconfound.training.loop import Run
from unconfound.training.optimisers import make_optimiser
from unconfound.training.selection import select
from unconfound.training.settings import TrainingSettings

CPU = torch.device("cpu")


def numbers(start, stop):
    return VectorFeed(np.arange(start, stop, dtype=np.float32)[:, None], CPU)


@pytest.mark.parametrize("optimiser", ["adamw", "adam", "rmsprop", "sgd"])
def test_each_optimiser_takes_the_steps_that_its_name_promises(optimiser):
    ours, theirs = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)
    theirs.load_state_dict(ours.state_dict())
    given = {"lr": 0.01, "weight_decay": 0.1}
    bias_decay = 0 if optimiser == "adamw" else 0.1
    groups = [{"params": theirs.weight}, {"params": theirs.bias, "weight_decay": bias_decay}]
    kinds = {"adamw": optim.AdamW, "adam": optim.Adam, "rmsprop": optim.RMSprop}
    kind = kinds.get(optimiser, partial(optim.SGD, momentum=0.9, nesterov=True))
    pairs = [
        (ours, make_optimiser(ours, TrainingSettings(optimiser=optimiser, **given))),
        (theirs, kind(groups, **given)),
    ]
    for x in torch.randn(20, 5, 4, generator=torch.Generator().manual_seed(0)):
        for network, stepper in pairs:
            stepper.zero_grad()
            network(x).square().sum().backward()
            stepper.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("count", "batch_size"), [(2, 64), (3, 2), (17, 16), (65, 64), (100, 7)])
def test_an_epoch_holds_every_example_once_and_no_batch_of_one(count, batch_size):
    steps = TrainingSettings(batch_size=batch_size).steps_per_epoch(count)
    data = TrainingSet(numbers(0, count), torch.arange(count) % 2)
    batches = [Batches(data, Needs(), steps, seed=0).at(step, 0)[0] for step in range(steps)]
    assert min(len(batch.x) for batch in batches) >= 2
    assert sorted(torch.cat([batch.x[:, 0] for batch in batches]).tolist()) == list(range(count))


def test_a_partner_is_another_image_of_the_same_class():
    label = torch.tensor([0, 1, 0, 3, 1, 0, 1, 1])
    partners = same_class_partners(label, torch.Generator().manual_seed(0))
    assert label[partners].equal(label)
    assert (partners == torch.arange(8)).nonzero().flatten().tolist() == [3]


def test_balanced_batches_draw_a_rare_group_as_often_as_a_common_one():
    group = (torch.arange(2000) < 20).long()
    data = TrainingSet(numbers(0, 2000), group, group)
    batch, _ = Batches(data, Needs(groups=True, balanced_groups=True), 1, seed=0).at(0, 0)
    assert batch.group.float().mean() == pytest.approx(0.5, abs=0.05)


def test_joined_feeds_keep_the_order_of_the_rows():
    rows = torch.tensor([4, 0, 5, 2, 3])
    assert JoinedFeed([numbers(0, 3), numbers(3, 6)]).x(rows)[:, 0].tolist() == rows.tolist()
    drawn = CopiesFeed([numbers(0, 50), numbers(100, 150)]).x(torch.arange(50))[:, 0]
    assert (drawn % 100).tolist() == list(range(50))
    assert set((drawn // 100).tolist()) == {0, 1}


@pytest.mark.parametrize(
    ("rule", "size", "chosen"),
    [("last", 1000, 2), ("best", 20, 1), ("validation", 20, 2), ("validation", 1000, 1)],
)
def test_an_earlier_check_must_win_by_more_than_luck(rule, size, chosen):
    assert select(rule, [{"accuracy": a} for a in (0.9, 0.9, 0.85)], size) == chosen


def test_divergence_is_reported_with_a_way_out():
    with pytest.raises(UnconfoundError, match=r"diverged.*lower learning rate"):
        toy.fit(*toy.blobs(), settings={"optimiser": "sgd", "lr": 1e30})


def test_denormals_come_back_afterwards():
    with without_denormals():
        pass
    assert float(torch.tensor(1e-30) * 1e-10) > 0


def test_auto_prefers_cuda_then_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for cuda, mps, chosen in [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]:
        monkeypatch.setattr(torch.cuda, "is_available", lambda cuda=cuda: cuda)
        monkeypatch.setattr(torch.mps, "is_available", lambda mps=mps: mps)
        assert choose_device().type == chosen
    with pytest.raises(UnconfoundError, match="auto, cpu"):
        choose_device("cuda")


@pytest.mark.parametrize("method", ["csg-ind", "frontdoor"])
def test_training_in_bfloat16_learns_as_well_as_in_float32(method, monkeypatch):
    def accuracy(is_fast):
        monkeypatch.setattr("unconfound.training.loop.has_fast_bfloat16", lambda device: is_fast)
        settings = {"widths": 32, "hidden": 64} | ({"decoder_width": 16} if "csg" in method else {})
        fitted = toy.fit(
            *toy.bars(180), method=method, backbone="mlp", epochs=15, settings=settings
        )
        return fitted.model.record.to_json()["validation"]["accuracy"]

    assert accuracy(True) > max(accuracy(False) - 0.1, 0.6)


def test_processes_are_compared_on_the_runs_device(monkeypatch):
    """A caller's own NCCL group can reduce nothing else."""
    run = Run(build("erm"), TrainingSet(numbers(0, 4), torch.arange(4)), TrainingSettings(), 0)
    run.device, reduced = torch.device("meta"), []
    monkeypatch.setattr(loop, "total", lambda part: reduced.append(part.device.type) or 1)
    with pytest.raises(UnconfoundError, match="different checkpoints"):
        run.complete(None, None, "")
    assert reduced == ["meta"]


def test_mps_is_never_given_channels_last(monkeypatch):
    store = PixelStore(ArrayImages(toy.bars(count=4)[0]), (12, 12))
    feed, rows = PixelFeed(store, False, CPU, [lambda x, _: for_convolution(x)]), torch.arange(4)
    channels_last = feed.x(rows)
    assert not channels_last.is_contiguous()
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    feed.transforms = [lambda x, _: channels_last]
    assert feed.x(rows).is_contiguous() and for_convolution(channels_last).is_contiguous()
