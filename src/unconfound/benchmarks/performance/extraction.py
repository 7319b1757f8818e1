"""The time from image files to frozen features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import Tensor, nn

from unconfound import commands
from unconfound.backbones.extraction import Extractor
from unconfound.backbones.pretrained import Pretrained, load_backbone
from unconfound.backbones.towers import WholeImage
from unconfound.benchmarks.performance.eager import run_plainly
from unconfound.benchmarks.performance.timing import empty_cache, in_turns, seconds
from unconfound.data.sources import FileImages
from unconfound.data.walk import find_images
from unconfound.pipeline.backbone import DEFAULT_BACKBONE

_ROUNDS = 3
_TWELVE_MEGAPIXELS = (4000, 3000)


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    """Distinct crops of scikit-learn's two photographs, as two classes, with a sensor's grain."""
    random = np.random.default_rng(0)
    scenes = [Image.fromarray(scene) for scene in load_sample_images().images]
    grain = random.integers(-4, 5, (size[1], size[0], 1), dtype=np.int16)
    files = []
    for number in range(count):
        left, top = random.uniform(0, 240), random.uniform(0, 120)
        crop = scenes[number % 2].resize(size, box=(left, top, left + 400, top + 300))
        files.append(folder / str(number % 2) / f"{number}.jpg")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((np.asarray(crop) + grain).clip(0, 255).astype(np.uint8)).save(
            files[-1], quality=90
        )
    return files


def extraction_times(
    data: Path | None, device: torch.device
) -> Iterator[tuple[str, str, tuple[float, float]]]:
    """Seconds for each image, without the one-off conversion to int8."""
    from transformers import AutoModel

    plain_model = AutoModel.from_pretrained(DEFAULT_BACKBONE).to(device).eval()
    with empty_cache() as scratch:
        backbone = load_backbone(DEFAULT_BACKBONE)
        ordinary = find_images(data) if data else write_photos(scratch / "small", 1024, (320, 240))
        ordinary = ordinary[:: max(1, len(ordinary) // 1024)]
        extractor = Extractor([WholeImage(backbone)], device).suited_to(FileImages(ordinary[::2]))

        def normalised(pixels: Tensor) -> object:
            return plain_model(backbone.normalise(pixels))

        def compare(files: list[Path]) -> tuple[float, float]:
            # New files in each round, so that the cache never helps.
            count = len(files) // (_ROUNDS + 1)
            for_ours, for_plain = (
                iter([files[i * count : (i + 1) * count] for i in range(_ROUNDS + 1)])
                for _ in range(2)
            )

            def plain() -> None:
                run_plainly(normalised, next(for_plain), backbone.size, device)

            times = in_turns(lambda: extractor(FileImages(next(for_ours))), plain, _ROUNDS)
            return times[0] / count, times[1] / count

        unseen = ordinary[1::2][:384]
        yield (
            f"a file to features ({extractor.precision})",
            "a DataLoader and float32",
            compare(unseen),
        )
        large = write_photos(scratch / "large", 64, _TWELVE_MEGAPIXELS)
        yield "the same, 12 megapixels", "a full decode, then resize", compare(large)


def second_fit(device: str) -> tuple[float, float, int]:
    """The seconds of a second fit and of the first, and how many images the second extracted."""
    with empty_cache() as scratch:
        write_photos(scratch / "photos", 200, (320, 240))
        seen: list[int] = []

        def count(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            # Loading a backbone runs it on one made-up image, to find its width.
            if isinstance(module, Pretrained) and not inputs[0].equal(module.example(1)):
                seen.append(len(inputs[0]))

        def fit() -> None:
            commands.fit(
                scratch / "photos", scratch / "model", method="erm", device=device, overwrite=True
            )

        first = seconds(fit)
        with nn.modules.module.register_module_forward_pre_hook(count):
            return seconds(fit), first, sum(seen)
