"""Training any recipe on one fit's data, once."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from unconfound.backbones.encoder import Standardiser
from unconfound.errors import UnconfoundError
from unconfound.methods import Method, method_class
from unconfound.methods.background import BackgroundComponents
from unconfound.model.recipe import Recipe
from unconfound.pipeline.datasets import Cues, Datasets
from unconfound.pipeline.inputs import Fold
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps import HeldOut, TrainingJob, all_steps
from unconfound.training.batches import TrainingSet
from unconfound.training.devices import generator, own_random_state, reseed
from unconfound.training.feeds import SubsetFeed
from unconfound.training.loop import Outcome, Run
from unconfound.training.selection import Validation, logits_of
from unconfound.training.settings import TrainingSettings

_ROWS_FOR_STANDARDISING = 20_000
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Trained:
    recipe: Recipe
    method: Method
    training: TrainingSettings
    outcome: Outcome
    datasets: Datasets  # that give its x
    before_tuning: Recipe | None = None


class Trainer:
    def __init__(self, setup: Setup, checkpoints: Path | None = None) -> None:
        self.setup, self._checkpoints = setup, checkpoints
        self.steps = {step.name: step(setup) for step in all_steps()}
        self._held_out: dict[tuple[Method, bytes, Cues], HeldOut] = {}
        self._trained: dict[tuple[Recipe, str], Trained] = {}

    def requested(self, method: str) -> dict[str, object]:
        """The value that the user's options give each step."""
        return {name: step.requested(method) for name, step in self.steps.items()}

    def as_it_acts(self, recipe: Recipe) -> Recipe:
        """The recipe to show. Adjusting fades out where no object stands out."""
        is_faint = recipe.value("adjust") and not self.setup.covariates.acting
        return recipe.taking(adjust="faintly") if is_faint else recipe

    def check(self, recipe: Recipe) -> None:
        """Refuse a recipe that cannot run, before any features are extracted."""
        needs, data = method_class(recipe.method).needs, self.setup.data
        if needs.classes and data.task.name != "classes":
            raise UnconfoundError(
                f"{recipe.method} needs classes, and the task is {data.task}. "
                "Choose auto, erm, csg-ind or frontdoor, which take any task."
            )
        if needs.target and data.target is None:
            raise UnconfoundError(
                f"{recipe.method} needs unlabelled images from where the model will run. "
                "Give them with --target, or choose another method."
            )
        if needs.groups and data.examples.groups is None:
            raise UnconfoundError(
                f"{recipe.method} needs groups. Add a group column to the list, or use "
                "<domain>/<class>/ folders, or choose a method that needs none, such as auto."
            )
        for name, value in sorted(recipe.steps):
            self.steps[name].check(value)
        method = self._new_method(recipe.method, n_groups=1)
        adapts = data.target is not None and self.setup.settings.adapt is not False
        if adapts or data.target_labels:
            method.without_encoder()  # Adapting will need it.

    def train(self, recipe: Recipe, fold: Fold | None = None) -> Trained:
        fold = fold or self.setup.data.fold
        if (recipe, fold.name) not in self._trained:
            job = self.job(recipe, fold)
            run, checkpoint = self.new_run(job), self.checkpoint(recipe, fold)
            outcome = run.complete(job.validation, checkpoint, f"Training {recipe}")
            self._trained[recipe, fold.name] = Trained(
                recipe, run.method, run.settings, outcome, self.setup.datasets
            )
        return self._trained[recipe, fold.name]

    def held_out(self, trained: Trained, rows: Tensor, randomised: Cues = ()) -> HeldOut:
        """The model's logits on these labelled rows, with these cues randomised."""
        key = trained.method, rows.numpy().tobytes(), randomised
        if key not in self._held_out:
            self._held_out[key] = self._predict(trained, rows, randomised)
        return self._held_out[key]

    def _predict(self, trained: Trained, rows: Tensor, randomised: Cues) -> HeldOut:
        with own_random_state(self.setup.frontend.device):
            feed, heads = trained.datasets.for_scoring(randomised, rows), None
            logits = logits_of(trained.method, feed)
            if each_head := getattr(trained.method, "head_logits", None):
                with torch.no_grad():
                    heads = torch.cat([each_head(x).cpu() for x in feed.chunks()], dim=1)
        return HeldOut(rows, logits, self.setup.data.label[rows], heads, self.setup.data.task)

    def job(self, recipe: Recipe, fold: Fold) -> TrainingJob:
        """The fold as it is, then as each step of the recipe changes it."""
        data, datasets = self.setup.data, self.setup.datasets
        needs = method_class(recipe.method).needs
        source = TrainingSet(
            SubsetFeed(datasets.for_training(()), fold.train),
            data.label[fold.train],
            data.cells(fold.train) if needs.groups else None,
            target=datasets.target_for_training(()) if needs.target else None,
            task=data.task,
        )
        validation = Validation(
            datasets.for_scoring((), fold.val), data.label[fold.val], task=data.task
        )
        job = TrainingJob(recipe, fold, source, validation if len(fold.val) else None)
        for name, step in self.steps.items():
            if (value := recipe.value(name)) is not None:
                job = step.apply(job, value)
        return job

    def new_run(self, job: TrainingJob) -> Run:
        setup, recipe, data, rows = self.setup, job.recipe, job.data, job.fold.train
        n_groups = 0 if data.group is None else int(data.group.max()) + 1
        counts = data.task.class_counts(data.label.numpy())
        method = self._new_method(recipe.method, n_groups, counts)
        method.load_state_dict(job.buffers, strict=False)
        if isinstance(method.encoder, Standardiser):
            order = torch.randperm(len(rows), generator=generator("standardising"))
            feed = setup.datasets.for_scoring(recipe.ignore, rows)
            sample = order[:_ROWS_FOR_STANDARDISING]
            method.encoder.fit(feed.x(sample).cpu())
            for part in method.modules():
                if isinstance(part, BackgroundComponents):
                    part.fit(feed.background(sample).cpu())
        training = setup.resolve(TrainingSettings, recipe.method)
        training = replace(training, epochs=training.epochs_for(len(data.label), job.length_factor))
        return Run(method, data, training, setup.config.seed)

    def _new_method(self, name: str, n_groups: int, class_counts: tuple[int, ...] = ()) -> Method:
        setup, kind = self.setup, method_class(name, self.setup.has_views)
        task = setup.frontend.preprocessing.task(setup.data.task, n_groups)
        task = replace(task, class_counts=class_counts)
        with own_random_state(_CPU):
            reseed(_CPU, setup.config.seed, "weights")
            return kind(setup.frontend.new_encoder(), task, setup.resolve(kind.Settings, name))

    def checkpoint(self, recipe: Recipe, fold: Fold) -> Path | None:
        if self._checkpoints is None:
            return None
        run = recipe.to_json(), fold.name, self.setup.regime
        name = hashlib.sha256(repr(run).encode()).hexdigest()[:16]
        return self._checkpoints / f"{name}.safetensors"
