"""240 steps of tuning in eager float32 PyTorch, as a script: python plain_tuning.py LIST DEVICE"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torchvision.transforms import v2
from transformers import AutoModel

_STEPS, _BATCH, _SIDE, _CLASSES = 240, 16, 126, 4


def main(listed: str, device: str) -> None:
    photos = [Image.open(path).convert("RGB") for path in json.loads(Path(listed).read_bytes())]
    change = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomHorizontalFlip(),
            v2.RandomAffine(20, scale=(0.7, 1.7)),
            v2.Resize((_SIDE, _SIDE)),
            v2.ToDtype(torch.float32, scale=True),
            v2.ColorJitter(0.3, 0.3, 0.3, 0.15),
            v2.GaussianNoise(sigma=0.02),
        ]
    )
    backbone = AutoModel.from_pretrained("facebook/dinov2-small").to(device).train()
    head = nn.Linear(backbone.config.hidden_size, _CLASSES).to(device)
    optimiser = torch.optim.AdamW([*backbone.parameters(), *head.parameters()], 2e-5)
    for _ in range(_STEPS):
        rows = torch.randint(len(photos), (_BATCH,))
        pixels = torch.stack([change(photos[row]) for row in rows]).to(device)
        logits = head(backbone(pixels).pooler_output)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, rows.to(device) % _CLASSES).backward()
        optimiser.step()


if __name__ == "__main__":
    main(*sys.argv[1:])
