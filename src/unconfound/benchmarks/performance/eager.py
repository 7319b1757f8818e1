"""A DataLoader and eager float32 PyTorch, as a script: python eager.py MODEL|siglip LIST DEVICE"""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

_BATCH = 32


class PlainImages(Dataset):
    def __init__(self, files: Sequence[Path], size: tuple[int, int]) -> None:
        self.files = files
        resize = v2.Resize(size, v2.InterpolationMode.BICUBIC)
        self.transform = v2.Compose([resize, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


@torch.no_grad()
def run_plainly(
    network: Callable[[Tensor], object],
    files: Sequence[Path],
    size: tuple[int, int],
    device: torch.device,
) -> None:
    for pixels in DataLoader(PlainImages(files, size), _BATCH):
        network(pixels.to(device))


def main(name: str, listed: str, device_name: str) -> None:
    files, device = json.loads(Path(listed).read_bytes()), torch.device(device_name)
    if name == "siglip":
        from transformers import SiglipVisionModel

        from unconfound.backbones.hub import locate
        from unconfound.backbones.views.extractor import WORD_BACKBONE

        tower = SiglipVisionModel.from_pretrained(locate(WORD_BACKBONE)[1]).to(device).eval()
        side = tower.config.image_size
        run_plainly(lambda pixels: tower(2 * pixels - 1), files, (side, side), device)
    else:
        from unconfound.model.storage import load_model

        model = load_model(Path(name), device)
        to_x = model.frontend.x_from_pixels
        run_plainly(lambda x: model.logits(to_x(x)).softmax(1), files, model.image_size, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
