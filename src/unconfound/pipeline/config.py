"""What a fit was asked. Each field is a flag, an argument of `commands.fit` and of the estimators.

This module imports neither torch nor NumPy, since the command line's help is built from it.
"""

from dataclasses import dataclass
from typing import Any

from unconfound.data.hints import NO_HINTS, Hints
from unconfound.settings import setting


@dataclass(frozen=True, kw_only=True)
class Config:
    """`make_config` fills and checks it."""

    method: str = setting("auto", "See 'unconfound methods'.")
    # In Python it may also be an nn.Module.
    backbone: Any = setting("auto", "mlp, cnn, or a timm or Hugging Face model's name or folder.")
    finetune: bool = setting(False, "Train the pretrained backbone too.")
    ignore: tuple[str, ...] = setting(
        (), "Cues or attributes to train the model out of, such as colour,site."
    )
    keep: tuple[str, ...] = setting((), "Cues or attributes that are real signal.")
    concepts: tuple[str, ...] = setting(
        (), "A suspect in your own words, such as 'a ruler', to adjust for. Repeat it for more."
    )
    describe: dict[str, str] = setting(
        {}, "CLASS=TEXT says what a class's name means. Repeat it for more."
    )
    masks: str | None = setting(
        None, "A folder of masks or a file of boxes that mark the objects, for training alone."
    )
    positive: str | None = setting(None, "The class to detect.")
    sensitivity: float | None = setting(
        None, "Set a threshold that finds this share of --positive."
    )
    specificity: float | None = setting(None, "Or one that clears this share of the other images.")
    abstain: float | None = setting(
        None, "Leave unsure images to a person, for at most this error rate among the rest."
    )
    confidence: float = setting(0.9, "With which those three are met on new images.")
    epochs: int | None = setting(
        None, "Passes over the data. By default, as many as its size calls for."
    )
    seed: int = setting(0, "The same seed and data give the same model.", at_least=0)
    settings: dict[str, Any] = setting({}, "KEY=VALUE; repeatable. See 'unconfound methods NAME'.")
    skip_bad: bool = setting(False, "Go on without images that cannot be read.")
    device: str = setting("auto", "auto, cpu, cuda, cuda:N or mps.")
    reading: Hints = NO_HINTS  # Its fields are options of their own.
