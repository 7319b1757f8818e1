"""The one training loop. It never looks at a method's name."""

import copy
import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from unconfound.console import progress
from unconfound.distributed import rank, total, world_size
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Method
from unconfound.training.batch_norm import measure_statistics, unsettled_layers
from unconfound.training.batches import Batches, TrainingSet
from unconfound.training.devices import (
    has_fast_bfloat16,
    own_random_state,
    reseed,
    without_denormals,
)
from unconfound.training.optimisers import make_optimiser, set_learning_rate
from unconfound.training.parallel import shared_loss
from unconfound.training.selection import HistoryEntry, Validation, best_check, select
from unconfound.training.settings import TrainingSettings
from unconfound.training.state import RunState, copy_weights

SECONDS_BETWEEN_CHECKPOINTS = 30.0
_STEPS_BETWEEN_AVERAGES = 10
_STEPS_BETWEEN_FINITE_CHECKS = 20  # Each one makes the CPU wait for the GPU.


@dataclass(frozen=True)
class Outcome:
    history: list[HistoryEntry]
    selected: int


class Run:
    """One method, trained once. Each step is seeded anew, so resuming equals not stopping."""

    def __init__(
        self, method: Method, data: TrainingSet, settings: TrainingSettings, seed: int
    ) -> None:
        self.device = data.feed.device
        self.method, self.settings, self.seed = method.to(self.device).train(), settings, seed
        count = len(data.label)
        self.steps_per_epoch = settings.steps_per_epoch(count)
        self.steps = settings.epochs_for(count) * self.steps_per_epoch
        if count // self.steps_per_epoch < world_size():
            raise UnconfoundError(
                f"A batch of {count // self.steps_per_epoch} cannot be shared by {world_size()} "
                "processes. Raise batch_size or start fewer."
            )
        self.batches = Batches(data, method.needs, self.steps_per_epoch, seed)
        self.state = RunState(method, make_optimiser(method, settings))
        self._loss = shared_loss(method)
        # On a CPU only a pretrained backbone's products are large enough to gain.
        gaining = ("finetune",) if self.device.type == "cpu" else ("finetune", "pixels")
        self._in_bfloat16 = (
            settings.mixed_precision
            and method.task.regime in gaining
            and has_fast_bfloat16(self.device)
        )

    def complete(
        self, validation: Validation | None, checkpoint: Path | None, description: str
    ) -> Outcome:
        """Train to the end, and leave the selected weights in the method."""
        state, checks = self.state, self.settings.checks
        if checkpoint is not None and checkpoint.exists():
            state.restore(checkpoint, self.device)
        self._check_that_processes_agree()
        check_steps = {math.ceil(self.steps * (i + 1) / checks) for i in range(checks)}
        saved_at = time.monotonic()
        with (
            own_random_state(self.device),
            without_denormals(),
            progress(description, self.steps - state.step) as advance,
        ):
            while state.step < self.steps:
                self.step()
                if state.step in check_steps:
                    self._check(validation)
                is_due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
                if checkpoint is not None and rank() == 0 and (is_due or state.step == self.steps):
                    state.save(checkpoint)
                    saved_at = time.monotonic()
                advance(1)
        validation_size = 0 if validation is None else len(validation.label)
        selected = select(self.settings.selection, state.history, validation_size)
        self.method.load_state_dict(
            state.last if selected == len(state.history) - 1 else state.best
        )
        self.method.zero_grad()
        self.method.eval()
        return Outcome(state.history, selected)

    def step(self) -> None:
        state = self.state
        reseed(self.device, self.seed, "step", state.step, rank())
        terms, share = self._terms()
        # DDP gives processes equal weight, but their parts of a batch can differ by one example.
        loss = torch.stack(list(terms.values())).sum() * (share * world_size())
        state.optimiser.zero_grad()
        loss.backward()
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.method.parameters(), self.settings.clip)
        set_learning_rate(state.optimiser, self.settings, state.step, self.steps)
        state.optimiser.step()

        state.step += 1
        for name, term in terms.items():
            if name not in state.term_sums:
                state.term_sums[name] = torch.zeros(2, device=self.device)
            state.term_sums[name][0].add_(term.detach(), alpha=share)
            state.term_sums[name][1].add_(share)
        remaining = self.steps - state.step
        is_averaging = remaining < self.settings.average * self.steps
        if is_averaging and remaining % _STEPS_BETWEEN_AVERAGES == 0:
            state.add_to_average()
        if state.step % _STEPS_BETWEEN_FINITE_CHECKS == 0:
            self._mean_terms()

    def estimate_seconds(self) -> float:
        """For all the steps, from one that changes nothing."""
        with own_random_state(self.device):
            for _ in range(2):  # The first also warms the caches.
                started = time.perf_counter()
                torch.stack(list(self._terms()[0].values())).sum().backward()
                self.method.zero_grad()
        return self.steps * (time.perf_counter() - started)

    def _terms(self) -> tuple[dict[str, torch.Tensor], float]:
        batch, share = self.batches.at(self.state.step, self.state.step / self.steps)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._in_bfloat16):
            return self._loss(batch), share

    def _mean_terms(self) -> dict[str, float]:
        sums = {name: total(pair) for name, pair in sorted(self.state.term_sums.items())}
        means = {name: float(pair[0] / pair[1]) for name, pair in sums.items()}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise self._diverged(f"its loss term '{name}' is")
        return means

    def _check(self, validation: Validation | None) -> None:
        state = self.state
        check: HistoryEntry = {
            "epoch": state.step / self.steps_per_epoch,
            "terms": self._mean_terms(),
        }
        state.term_sums = {}
        self.method.zero_grad()
        candidate = copy.deepcopy(self.method).eval()
        if state.averaged:
            candidate.load_state_dict(state.averaged)
        reseed(self.device, self.seed, "statistics")
        unsettled = unsettled_layers(self.method, self.steps)
        measure_statistics(candidate, unsettled, self.batches.one_pass())
        reseed(self.device, self.seed, "finish")
        candidate.finish(self.batches.one_pass())
        state.last = copy_weights(candidate)
        if validation is not None:
            check |= validation.score(candidate)
        is_finite = all(tensor.isfinite().all() for tensor in state.last.values())
        if not is_finite or not math.isfinite(check.get("loss", 0)):
            raise self._diverged("its weights or outputs are")
        state.history.append(check)
        if best_check(state.history) == len(state.history) - 1:
            state.best = state.last

    def _check_that_processes_agree(self) -> None:
        step = self.state.step
        # On the run's device: a caller's own NCCL group cannot reduce a CPU tensor.
        if int(total(torch.tensor(step, device=self.device))) != step * world_size():
            raise UnconfoundError(
                "The processes found different checkpoints. To resume on several machines, put "
                "--out on a file system that they share."
            )

    def _diverged(self, what: str) -> UnconfoundError:
        return UnconfoundError(
            f"Training diverged by step {self.state.step}: {what} not finite. "
            f"Try a lower learning rate, such as --set lr={self.settings.lr / 10:g}."
        )
