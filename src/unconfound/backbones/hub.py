"""Finding a backbone's files, in a folder or on the Hugging Face Hub. Only data is fetched."""

import hashlib
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from unconfound.console import note
from unconfound.errors import UnconfoundError

_WEIGHTS = "model*.safetensors"
_FILES = ["config.json", "preprocessor_config.json", "processor_config.json"]
_FILES += [_WEIGHTS, "model.safetensors.index.json"]
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_LIBRARIES = ("transformers", "timm", "huggingface_hub", "httpx", "httpx2")
_EXAMPLES = ("facebook/dinov2-small", "timm/resnet18.a1_in1k", "microsoft/resnet-50")
_NEED_NO_DOWNLOAD = (
    "Give --backbone a folder that holds a model's config.json and model.safetensors; or `cnn` "
    "or `mlp`, which need no download"
)
COMMIT = re.compile(r"[0-9a-f]{40}")
NAME_A_COPY = "If you have a copy of the original in a folder, name that with --backbone."


class DownloadFailed(Exception):
    """The message is the cause, and what would let the download work."""


@contextmanager
def quietly(*loggers: str) -> Iterator[None]:
    """Keep the model libraries' warnings and log lines off the terminal."""
    levels = {log: log.level for log in map(logging.getLogger, (*_LIBRARIES, *loggers))}
    try:
        for log in levels:
            log.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def locate(name: str, extra: Sequence[str] = ()) -> tuple[str, Path]:
    """The name by which to find this backbone again, and the folder that holds its files.

    `extra` has patterns of further files to fetch, such as a tokenizer's.
    """
    if folder := _local_folder(name):
        name = str(folder)
    else:
        folder = _fetch(_repository(name), extra)
    if not _is_complete(folder):
        raise UnconfoundError(
            f"The backbone {name} has no complete model.safetensors. Weights in other formats "
            f"are not read, as they can run code. {_alternatives(name)}"
        )
    return name, folder


def is_cached(name: str, extra: Sequence[str] = ()) -> bool:
    """Whether the weights, and a file for each of the patterns, are here. Uses no network."""
    try:
        folder = _local_folder(name) or _cached(_repository(name), None)
        return folder is not None and _is_complete(folder) and _has(folder, extra)
    except UnconfoundError:
        return False


def find_again(
    name: str, revision: str | None, is_right: Callable[[str], bool], elsewhere: Sequence[str] = ()
) -> tuple[Path, str]:
    """A folder with a saved model's backbone, and the hash of its weights, which `is_right`.

    `elsewhere` names places to try first, to which it may have moved.
    """
    wrong = f"{' or '.join(elsewhere) or name} are not those that this model was trained on"
    moved = [locate(other)[1] for other in elsewhere]
    try:
        for folder in filter(_is_complete, chain(moved, _copies_of(name, revision))):
            if is_right(weights := hash_weights(folder)):
                return folder, weights
    except UnconfoundError as error:
        raise UnconfoundError(f"The weights of {wrong}. {error}" if moved else str(error)) from None
    raise UnconfoundError(f"The weights of {wrong}. {NAME_A_COPY} Otherwise, fit the model again.")


def _copies_of(name: str, revision: str | None) -> Iterator[Path]:
    """The folders that may hold a saved model's weights, likeliest first. The last is fetched."""
    if folder := _local_folder(name):
        yield folder
        return
    try:
        repository = _repository(name)
    except UnconfoundError:
        raise UnconfoundError(
            f"This model needs the backbone {name}, which is not there. {NAME_A_COPY}"
        ) from None
    first = [_cached(repository, revision), _cached(repository, None)]
    yield from dict.fromkeys([*filter(None, first), *sorted(_snapshots(repository).glob("*"))])
    try:
        yield _download(repository, (), revision)
    except DownloadFailed as error:
        at = f" at revision {revision}" if revision else ""
        raise UnconfoundError(
            f"This model needs the weights of {repository}{at} that it was trained on. They are "
            f"not in the Hugging Face cache, and could not be downloaded: {error} "
            f"Or copy the cache from another machine. {NAME_A_COPY}"
        ) from error


def revision_of(folder: Path) -> str | None:
    """The commit, if the folder is a snapshot in the Hugging Face cache."""
    is_snapshot = folder.parent.name == "snapshots" and COMMIT.fullmatch(folder.name)
    return folder.name if is_snapshot else None


def timm_architecture(name: str) -> str | None:
    """The network that a name from timm's own list asks for. Several may share one repository."""
    if not re.fullmatch(r"[\w.-]+", name) or _local_folder(name):
        return None
    import timm

    return name.partition(".")[0] if timm.is_model(name) else None


def processor_settings(folder: Path) -> dict[str, Any]:
    """What a transformers model says of how its pixels are prepared, if anything."""
    nested = read_json(folder / "processor_config.json").get("image_processor")
    return nested or read_json(folder / "preprocessor_config.json")


def _local_folder(name: str) -> Path | None:
    folder = Path(name).expanduser()
    return folder.resolve() if (folder / "config.json").is_file() else None


def _repository(name: str) -> str:
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if _REPOSITORY.fullmatch(name) and not Path(name).exists():
        return name
    if timm_architecture(name):
        import timm

        try:
            config = timm.models.get_pretrained_cfg(name)
        except RuntimeError:  # A known architecture with an unknown tag.
            config = None
        if config and config.hf_hub_id:
            return config.hf_hub_id
    raise UnconfoundError(
        f"The backbone '{name}' is neither a folder with a config.json, nor a pretrained timm "
        f"model, nor a Hugging Face name like owner/model. {_alternatives(name)}"
    )


def _alternatives(failed: str) -> str:
    others = " or ".join(name for name in _EXAMPLES if name != failed)
    return f"{_NEED_NO_DOWNLOAD}; or another model, such as {others}."


def _fetch(repository: str, extra: Sequence[str]) -> Path:
    cached = _cached(repository, None)
    usable = cached if cached and _is_complete(cached) and _has(cached, extra) else None
    # transformers' AutoModel fills the cache without the processor's file.
    if usable and (
        processor_settings(usable) or "architecture" in read_json(usable / "config.json")
    ):
        return usable
    # The missing files must belong to the weights that are here.
    revision = revision_of(cached) if cached and _is_complete(cached) else None
    try:
        return _download(repository, extra, revision)
    except DownloadFailed as error:
        if usable:
            return usable
        raise UnconfoundError(
            f"Could not download the backbone {repository}: {error} {_NEED_NO_DOWNLOAD}."
        ) from error


def _download(repository: str, extra: Sequence[str], revision: str | None) -> Path:
    import huggingface_hub as hub

    if not hub.constants.HF_HUB_OFFLINE:
        note(f"Downloading {repository}.")
    fetch = partial(hub.snapshot_download, repository, allow_patterns=[*_FILES, *extra])
    try:
        # Weights come last, so that their presence shows that the small files arrived too.
        with quietly(), hub.utils.disable_progress_bars():
            first = Path(fetch(revision=revision, ignore_patterns=_WEIGHTS))
            folder = Path(fetch(revision=revision_of(first)))
    except hub.errors.GatedRepoError as error:
        raise DownloadFailed(
            "it is gated. Ask for access on its page of the Hugging Face Hub, and then log in "
            "with 'hf auth login'."
        ) from error
    except hub.errors.RepositoryNotFoundError as error:
        raise DownloadFailed(
            "the Hub has no public model of that name. Check it, or if the model is private, "
            "log in with 'hf auth login'."
        ) from error
    except Exception as error:  # The hub's client raises many kinds, which vary by version.
        raise DownloadFailed(f"{first_line(error)}. Connect once.") from error
    return folder


def _cached(repository: str, revision: str | None) -> Path | None:
    import huggingface_hub as hub

    try:
        config = hub.try_to_load_from_cache(repository, "config.json", revision=revision)
    except (ValueError, OSError):  # Not a name that the Hub allows, as the download will say.
        return None
    return Path(config).parent if isinstance(config, str) else None


def _snapshots(repository: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")


def _has(folder: Path, patterns: Sequence[str]) -> bool:
    return all(any(folder.glob(pattern)) for pattern in patterns)


def _is_complete(folder: Path) -> bool:
    shards = set(read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values())
    present = {path.name for path in folder.glob(_WEIGHTS)}
    return (folder / "config.json").is_file() and (shards or {"model.safetensors"}) <= present


def read_json(path: Path) -> dict[str, Any]:
    """The object in `path`, which is empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise UnconfoundError(
            f"Cannot read {path}: {first_line(error)}. Download or save the backbone again."
        ) from error


def hash_weights(folder: Path) -> str:
    """From the files, since tensor names and resampled values vary by library and machine."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob(_WEIGHTS)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
