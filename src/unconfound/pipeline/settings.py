"""Settings that belong to neither a method, a step nor the training loop."""

from dataclasses import dataclass
from typing import Literal

from unconfound.backbones.encoder import Activation
from unconfound.data.decoding import Slice
from unconfound.settings import setting


@dataclass(frozen=True)
class FitSettings:
    image_size: tuple[int, ...] = setting(
        (), "Side, or height,width, that images are resized to; empty for automatic.", at_least=4
    )
    bands: tuple[int, ...] = setting(
        (), "Up to three bands of a many-band image, such as 4,3,2; empty for all.", at_least=1
    )
    slice: Slice | None = setting(None, "The slice or frame to take of a volume or a film.")
    views: bool | None = setting(
        None, "Read the object apart from its background. Unset: only auto does, on photos."
    )
    blocks: tuple[str, ...] = setting(
        (), "With views, the blocks of features that are read; empty for automatic."
    )
    words: str = setting("auto", "The SigLIP model that connects images with words, or none.")
    tune: bool | None = setting(
        None, "Tune a copy of the backbone under randomised acquisition. Unset: auto decides."
    )
    tuning_steps: int = setting(
        160, "Steps of tuning for 300 images, growing as the root of the count.", at_least=1
    )
    widths: tuple[int, ...] = setting(
        (), "Layer widths of mlp, cnn or preact-resnet18; empty for their own.", at_least=1
    )
    activation: Activation = setting("relu", "relu, sigmoid or gelu, in all new layers.")
    augment: Literal["none", "crop", "crop-flip"] = setting(
        "none", "On pixels: none, crop or crop-flip.", finetune="crop"
    )
    val_fraction: float = setting(
        0.15, "Share held out when no validation data is given.", at_least=0, below=1
    )
    precision: Literal["float32", "int8"] | None = setting(
        None, "Of the frozen features, in training and prediction. Unset: int8 where it pays."
    )
    copies: int = setting(2, "Intervened copies of each image, on frozen features.", at_least=1)
    adapt: bool | None = setting(
        None, "Adapt to the target's images. Unset: yes, unless the method has its own way."
    )
    baseline: bool = setting(True, "Also train plain ERM, to compare with.", finetune=False)
    gallery: int = setting(
        0, "Training images that the model and its report keep, with their names.", at_least=0
    )
