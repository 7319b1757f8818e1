"""Embed the audit's vocabulary for the default SigLIP. Run it after changing vocabulary.txt."""

from safetensors.numpy import save_file

from unconfound.backbones.views.checkpoint import Checkpoint
from unconfound.backbones.views.extractor import WORD_BACKBONE
from unconfound.backbones.views.text import SHIPPED, TOKENIZER, TextEncoder
from unconfound.cues.vocabulary import vocabulary

checkpoint = Checkpoint.open(WORD_BACKBONE, [TOKENIZER])
phrases = [p.lower() for part in vocabulary().values() for p in (*part.phrases, *part.decoys)]
keys = [f"{checkpoint.pin.fingerprint}: {phrase}" for phrase in phrases]
save_file({}, SHIPPED)  # Otherwise the encoder would answer from the old file.
save_file(dict(zip(keys, TextEncoder(checkpoint)(phrases), strict=True)), SHIPPED)
