"""The saved format: model.json beside model.safetensors. Loading runs no code from either."""

import dataclasses
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import nn

from unconfound._version import __version__
from unconfound.backbones.hub import COMMIT
from unconfound.backbones.pretrained import MAX_SIDE
from unconfound.backbones.tunable import Tunable, tunable
from unconfound.backbones.views.extractor import ViewSpec
from unconfound.backbones.views.towers import SIZE
from unconfound.data.decoding import FORMAT_1_DECODING, Decoding
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Method, method_class, method_names
from unconfound.model.decision import Decision
from unconfound.model.folder import (
    DESCRIPTION,
    REPORT,
    WEIGHTS,
    checksum,
    read_folder,
    write_folder,
)
from unconfound.model.frontend import REGIME_OF, TUNED, Frontend, Preprocessing, TunedSpec
from unconfound.model.image_hashes import Seen
from unconfound.model.local_paths import hide_paths, restore_paths
from unconfound.model.model import Model
from unconfound.model.record import Record
from unconfound.model.site import Site
from unconfound.settings import check_names, resolve
from unconfound.stats.gaussian import ClassGaussians
from unconfound.targets import Target, task_from_json
from unconfound.training.devices import own_random_state
from unconfound.training.state import Weights, part_of, tensors_to_bytes

FORMAT = 3
_MOST_LAYERS = 64
_CPU = torch.device("cpu")


def save_model(model: Model, folder: Path, overwrite: bool, report: str | None = None) -> None:
    parts = {"method": model.method.state_dict(), "gallery": model.gallery}
    arrays = {
        "reference": model.reference,
        "statistics": model.statistics.to_arrays() if model.statistics else {},
        "seen": model.seen.to_arrays() if model.seen else {},
    }
    for part, named in arrays.items():
        parts[part] = {name: torch.tensor(array) for name, array in named.items()}
    if model.baseline is not None:
        parts["baseline"] = model.baseline.state_dict()
    if model.frontend.tuned is not None:
        parts[TUNED] = model.frontend.tuned.state_dict()
    if model.site is not None:
        parts["site"] = vars(model.site)
    weights = tensors_to_bytes(parts)
    libraries = ("torch", "timm", "transformers", "pillow")
    description = {
        "format": FORMAT,
        "versions": {"unconfound": __version__} | {n: metadata.version(n) for n in libraries},
        **model.task.to_json(),
        "preprocessing": dataclasses.asdict(model.frontend.preprocessing),
        "method": _describe_method(model.method),
        "baseline": None if model.baseline is None else _describe_method(model.baseline),
        "decision": model.decision.to_json(),
        "weights_sha256": checksum(weights),
        "record": model.record.to_json(),
    }
    hide_paths(description)
    files: dict[str, bytes | str] = {
        WEIGHTS: weights,
        DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False) + "\n",
    }
    write_folder(folder, files if report is None else files | {REPORT: report}, overwrite)


def load_model(
    folder: Path, device: torch.device = _CPU, backbone: nn.Module | str | None = None
) -> Model:
    text, weights = read_folder(folder)
    try:
        description = json.loads(text)
        _check_format(folder, description["format"])
        restore_paths(description)
        description = _migrated(description)
        if checksum(weights) != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        with own_random_state(_CPU):
            return _build_model(description, safetensors.torch.load(weights), device, backbone)
    except UnconfoundError:
        raise
    except Exception as error:  # A stranger's file can be wrong in any way.
        cause = f"{DESCRIPTION} lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UnconfoundError(
            f"The model in {folder} is damaged: {cause.partition(chr(10))[0][:200].rstrip('.:')}. "
            "Restore it from a copy, or fit it again."
        ) from error


def _check_format(folder: Path, number: object) -> None:
    if type(number) is not int or number < 1:
        raise ValueError("its format is not a positive whole number")
    if number > FORMAT:
        raise UnconfoundError(
            f"The model in {folder} has format {number}, which is newer than this release reads "
            f"(format {FORMAT}). Upgrade unconfound."
        )


def _migrated(description: dict[str, Any]) -> dict[str, Any]:
    """A description of any earlier format, as this one would say the same."""
    if description["format"] == 1:
        description["preprocessing"] |= {"revision": None, "decoding": FORMAT_1_DECODING.to_json()}
    method, request = description["method"], description["record"]["request"]
    for name, settings in (
        (method["name"], method["settings"]),
        (request["method"], request["settings"]),
    ):
        if name == "frontdoor" and "dropout" in settings:
            settings["mediator_dropout"] = settings.pop("dropout")
    return description


def _describe_method(method: Method) -> dict[str, Any]:
    return {
        "name": method.name,
        "settings": dataclasses.asdict(method.settings),
        "n_groups": method.task.n_groups,
    }


def _build_model(
    description: dict[str, Any],
    tensors: Weights,
    device: torch.device,
    backbone: nn.Module | str | None,
) -> Model:
    task = task_from_json(description)
    classes = task.names
    record = Record.from_json(description["record"])
    if len(record.label_values or classes) != len(classes):
        raise ValueError("its record is not valid")
    spec = _read_preprocessing(description["preprocessing"])
    frontend = Frontend(spec, device, backbone, _build_tuned(spec, part_of(tensors, TUNED)))

    def build(part: str) -> Method:
        return _build_method(description[part], task, frontend, part_of(tensors, part))

    def arrays(part: str) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in part_of(tensors, part).items()}

    statistics, seen = arrays("statistics"), arrays("seen")
    return Model(
        task,
        frontend,
        build("method"),
        record,
        build("baseline") if description["baseline"] else None,
        gallery=part_of(tensors, "gallery"),
        reference=arrays("reference"),
        statistics=ClassGaussians.from_arrays(statistics) if statistics else None,
        seen=Seen.from_arrays(seen) if seen else Seen(),
        decision=Decision.from_json(description.get("decision"), classes),
        site=Site(**site) if (site := part_of(tensors, "site")) else None,
    )


def _read_preprocessing(saved: dict[str, Any]) -> Preprocessing:
    size = None if saved["size"] is None else tuple(saved["size"])
    fields: dict[str, Any] = {**saved, "size": size, "widths": tuple(saved["widths"])}
    fields["decoding"] = Decoding.from_json(saved["decoding"])
    for name, kind in (("views", ViewSpec), ("tuned", TunedSpec)):
        fields[name] = saved.get(name) and TypeAdapter(kind).validate_python(saved[name])
    spec = Preprocessing(**fields)
    has_size = size and len(size) == 2 and all(type(n) is int and 0 < n <= MAX_SIDE for n in size)
    is_valid = (
        spec.kind in REGIME_OF
        and (size is None if spec.kind == "embeddings" else has_size)
        and (spec.width is not None) == (spec.regime == "features")
        and (spec.revision is None or COMMIT.fullmatch(spec.revision))
        and (spec.views is None or (spec.kind, size) == ("frozen", SIZE))
        and (spec.width or 0) == max(block.stop for block in spec.blocks.values())
        and spec.precision in ("float32", "int8")
        and (spec.kind == "frozen" or spec.tuned is None)
        and type(spec.grey) is bool
        and len(spec.widths) <= _MOST_LAYERS
    )
    if not is_valid:
        raise ValueError("its preprocessing is not valid")
    return spec


def _build_tuned(spec: Preprocessing, weights: Weights) -> Tunable | None:
    if spec.tuned is None:
        return None
    network = tunable(str(spec.backbone), spec.tuned.architecture, spec.tuned.side, None)
    network.load_state_dict(weights)
    return network.requires_grad_(False)


def _build_method(
    saved: dict[str, Any], target: Target, frontend: Frontend, weights: Weights
) -> Method:
    if saved["name"] not in method_names():
        raise UnconfoundError(
            f"This model uses the method '{saved['name']}', which is not installed. "
            "Import the file that defines it, or name that file with --plugin."
        )
    spec = frontend.preprocessing
    kind = method_class(saved["name"], on_views=spec.views is not None)
    check_names(saved["settings"], [kind.Settings])
    settings: Any = resolve(kind.Settings, spec.regime, saved["settings"])
    task = spec.task(target, saved["n_groups"])

    # The description could ask for any amount of memory. Compare it with the weights first.
    pretrained = frontend.new_encoder() if spec.kind == "finetune" else None
    with torch.device("meta"):
        outline = kind(pretrained or frontend.new_encoder(), task, settings).state_dict()
    if {n: t.shape for n, t in outline.items()} != {n: t.shape for n, t in weights.items()}:
        raise ValueError(f"{DESCRIPTION} does not describe the tensors in {WEIGHTS}")

    method = kind(pretrained or frontend.new_encoder(), task, settings)
    method.load_state_dict(weights)
    return method.to(frontend.device).eval()
