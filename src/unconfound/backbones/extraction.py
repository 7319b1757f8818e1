"""The one extractor: features computed once, in bounded memory, then read from the cache."""

import copy
import hashlib
import math
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch
import torch.distributed as distributed

from unconfound.backbones.cache import FeatureCache
from unconfound.backbones.onednn import OneDnnProducts
from unconfound.backbones.sessions import NotConvertible, run
from unconfound.backbones.towers import IMAGES, Precision, Tower, spans
from unconfound.console import note, progress
from unconfound.data.images import Images
from unconfound.distributed import rank, world_size
from unconfound.errors import UnconfoundError
from unconfound.files import writing

T = TypeVar("T")
R = TypeVar("R")

MASK = "mask"
_MIN_MEAN_COSINE = 0.97
_PROBE_IMAGES = 8
_CPU_BATCH = 8
_GPU_BATCH = 64
_ROWS_AT_ONCE = 4096
_MAX_BYTES_IN_MEMORY = 256 * 2**20
_ONE_THREAD_AT_THE_GPU = threading.Lock()


class Blocks:
    """Named blocks of features of some images, one row each."""

    def __init__(self, features: np.ndarray, widths: Mapping[str, int]) -> None:
        self.features, self._spans = features, spans(widths)

    def __contains__(self, block: str) -> bool:
        return block in self._spans

    def __getitem__(self, block: str) -> np.ndarray:
        return self.features[:, self._spans[block]]

    def joined(self, blocks: Sequence[str]) -> np.ndarray:
        if list(blocks) == list(self._spans):
            return self.features
        return np.concatenate([self[block] for block in blocks], axis=1)


class Extractor:
    """Runs towers of one size on one decode of each image. Each tower has a cache of its own.

    float32 runs in PyTorch on `device`, and int8 in ONNX Runtime on the CPU. In both, an image's
    features do not depend on the other images.
    """

    fewest_for_int8 = 500  # Fewer images do not repay the conversion.

    def __init__(
        self, towers: Sequence[Tower], device: torch.device, precision: Precision = "float32"
    ) -> None:
        self.towers, self.device, self.precision = list(towers), device, precision
        self.widths = {name: width for tower in towers for name, width in tower.widths.items()}

    def __call__(self, images: Images, masks: Images | None = None) -> Blocks:
        """Under torchrun, every rank must call this with the same images.

        `masks` are white on each image's object. One that is all black leaves it to be found.
        """
        features = _allocate(len(images), sum(self.widths.values()))
        keys = [_key(images, masks, row) for row in range(len(images))]
        first: dict[str, int] = {}
        originals = np.array([first.setdefault(key, row) for row, key in enumerate(keys)], int)
        distinct, caches, missing = list(first.values()), self._caches(), []
        for chunk in chunks(distinct[rank() :: world_size()]):
            found = [cache.get([keys[row] for row in chunk]) for cache in caches]
            for row in chunk:
                if all(keys[row] in part for part in found):
                    features[row] = np.concatenate([part[keys[row]] for part in found])
                else:
                    missing.append(row)
        if missing:
            self._announce(len(missing))
            results = self._compute(images, masks, missing, caches)
            with progress("Extracting features", len(missing)) as advance, closing(results):
                for batch, result in results:
                    features[batch] = result
                    advance(len(batch))
        if world_size() > 1:
            _exchange(features, distinct, world_size())
        for copies in chunks(np.flatnonzero(originals != np.arange(len(images))).tolist()):
            features[copies] = features[originals[copies]]
        return Blocks(features, self.widths)

    def at(self, precision: Precision) -> Self:
        """The same towers in another precision."""
        other = copy.copy(self)
        other.precision = precision
        return other

    def suited_to(self, images: Images, asked: Precision | None = None) -> Self:
        """In int8 where that saves time and matches float32 on a sample, unless `asked` says."""
        if not any(tower.can_be_int8 for tower in self.towers):
            return self.at("float32")
        if asked or self.device.type != "cpu" or len(images) < self.fewest_for_int8:
            return self.at(asked or "float32")
        sample = images.subset(steady_sample(images, _PROBE_IMAGES))
        exact = self.at("float32")(sample)
        try:
            fast = self.at("int8")(sample)
        except _NoInt8 as error:
            note(f"Using float32. {error.cause}")
            return self.at("float32")
        pairs = ((torch.tensor(exact[name]), torch.tensor(fast[name])) for name in self.widths)
        cosine = torch.stack([torch.cosine_similarity(*pair) for pair in pairs]).mean()
        return self.at("int8" if cosine >= _MIN_MEAN_COSINE else "float32")

    def precision_of(self, tower: Tower) -> Precision:
        return self.precision if tower.can_be_int8 else "float32"

    def _announce(self, count: int) -> None:
        """Called before `count` images that are not in the cache go through the towers."""

    def _caches(self) -> list[FeatureCache]:
        return [FeatureCache(t.features_key(self.precision_of(t)), t.title) for t in self.towers]

    def _compute(
        self, images: Images, masks: Images | None, rows: list[int], caches: list[FeatureCache]
    ) -> Generator[tuple[list[int], np.ndarray], None, None]:
        """Batches of `rows` with their features, which go into the caches too."""
        runners = [self._runner(tower) for tower in self.towers]

        def compute(batch: list[int]) -> tuple[list[int], np.ndarray]:
            keys = [_key(images, masks, row) for row in batch]
            values = {IMAGES: images.array(batch, self.towers[0].size) / np.float32(255)}
            for tower, runner, cache in zip(self.towers, runners, caches, strict=True):
                values |= {n: row.repeat(len(batch), 0) for n, row in tower.defaults.items()}
                if masks is not None and MASK in tower.defaults:
                    values[MASK] = _coverage(masks, batch, values[MASK].shape[1])
                known = cache.get(keys)
                is_known = len(known) == len(keys)
                result = np.stack([known[key] for key in keys]) if is_known else runner(values)
                if not (finite := np.isfinite(result).all(1)).all():
                    raise UnconfoundError(
                        f"The backbone {tower.title} gives features that are not finite for "
                        f"{images.name(batch[finite.argmin()])}. Choose another backbone."
                    )
                # Hashed again, as a file may have changed or vanished since it was looked up.
                if images.may_be_cached:
                    cache.put([_key(images, masks, row) for row in batch], result)
                values |= {name: result[:, span] for name, span in spans(tower.widths).items()}
            return batch, np.hstack([values[name] for name in self.widths])

        # Each core decodes and runs its own images, so no core waits for another.
        threads = torch.get_num_threads()
        size = min(self._batch_size, math.ceil(len(rows) / threads))
        torch.set_num_threads(1)
        try:
            yield from ahead(compute, chunks(rows, size), threads)
        finally:
            torch.set_num_threads(threads)

    @property
    def _batch_size(self) -> int:
        return _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH

    def _runner(self, tower: Tower) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
        """From a batch's named values to the tower's blocks, side by side."""
        is_int8, on_cpu = self.precision_of(tower) == "int8", self.device.type == "cpu"
        session = _int8_session(tower) if is_int8 else None
        if not is_int8:
            tower.load().to(self.device).eval()

        @torch.no_grad()
        def in_torch(inputs: list[np.ndarray]) -> np.ndarray:
            count = len(inputs[0])
            # Kernels round differently at different batch sizes, so every batch is padded to one.
            rows = np.arange(self._batch_size if tower.takes_batches else count) % count
            turn = nullcontext() if on_cpu else _ONE_THREAD_AT_THE_GPU
            with turn, torch.autocast(self.device.type, enabled=False), OneDnnProducts():
                blocks = tower(*(torch.from_numpy(x[rows]).to(self.device) for x in inputs))
                return torch.cat(blocks, dim=1)[:count].float().cpu().numpy()

        def in_int8(inputs: list[np.ndarray]) -> np.ndarray:
            return np.hstack([*run(session, dict(zip(tower.inputs, inputs, strict=True))).values()])

        def runner(values: Mapping[str, np.ndarray]) -> np.ndarray:
            inputs = [values[name] for name in tower.inputs]
            if not is_int8 and (tower.takes_batches or not on_cpu):
                return in_torch(inputs)
            alone = ([x[[row]] for x in inputs] for row in range(len(inputs[0])))
            return np.vstack([*map(in_int8 if is_int8 else in_torch, alone)])

        return runner


class _NoInt8(UnconfoundError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Fit the model with --set precision=float32.")
        self.cause = cause


def _int8_session(tower: Tower) -> object:
    try:
        return tower.int8_session
    except NotConvertible as error:
        raise _NoInt8(f"{tower.title} cannot run in int8, as {error}.") from error


def _key(images: Images, masks: Images | None, row: int) -> str:
    if masks is None:
        return images.digest(row)
    return hashlib.sha256(f"{images.digest(row)} {masks.digest(row)}".encode()).hexdigest()


def _coverage(masks: Images, rows: list[int], patches: int) -> np.ndarray:
    """N x patches: how much of each patch of a square grid is white."""
    grid = math.isqrt(patches)
    cells = masks.array(rows, (8 * grid, 8 * grid))[:, 0].reshape(-1, grid, 8, grid, 8)
    return cells.mean((2, 4), dtype=np.float32).reshape(-1, patches) / 255


def steady_sample(images: Images, count: int) -> np.ndarray:
    """Rows chosen by their content, so that neither order nor a few more images changes many."""
    return np.argsort([images.digest(row) for row in range(len(images))], kind="stable")[:count]


def chunks(rows: list[T], size: int = _ROWS_AT_ONCE) -> list[list[T]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def ahead(work: Callable[[T], R], items: Sequence[T], threads: int) -> Generator[R, None, None]:
    """`map` in background threads that stay only a little ahead, so that memory is bounded."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _allocate(rows: int, width: int) -> np.ndarray:
    if rows * width * 4 <= _MAX_BYTES_IN_MEMORY:
        return np.empty((rows, width), dtype=np.float32)
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        # A sparse file would meet a full disk as a crash. Writing it out meets it as an error.
        for start in range(0, rows, _ROWS_AT_ONCE):
            file.write(bytes(min(_ROWS_AT_ONCE, rows - start) * width * 4))
        file.flush()
        return np.memmap(file, dtype=np.float32, mode="r+", shape=(rows, width))


def _exchange(features: np.ndarray, rows: list[int], ranks: int) -> None:
    """Send each rank's share of `rows` to all the others."""
    device = "cuda" if "nccl" in str(distributed.get_backend()) else "cpu"
    for owner in range(ranks):
        for chunk in chunks(rows[owner::ranks]):
            block = torch.from_numpy(features[chunk]).to(device)
            distributed.broadcast(block, src=owner)
            features[chunk] = block.cpu().numpy()
