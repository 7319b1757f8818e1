"""Style: whether a picture is a photograph, a painting, a sketch and so on."""

from scipy.special import softmax

from unconfound.cues.cue import Cue, register_cue
from unconfound.cues.photo_features import PhotoFeatures, Reading
from unconfound.cues.vocabulary import vocabulary

_SHARPNESS = 100  # SigLIP's own scale for its logits, roughly


def read(photos: PhotoFeatures) -> Reading:
    assert photos.text is not None
    styles, embeddings = vocabulary()["style"], photos.views["background words"]
    shares = softmax(_SHARPNESS * styles.similarities(photos.text, embeddings), axis=1)
    phrases = styles.nearest(photos.text, embeddings)
    # The shares also carry a trace of the place, so only a named style is a style.
    return Reading(shares, phrases, are_shares=True, needs_phrase=True)


register_cue(
    Cue(
        name="style",
        description="the kind of picture, such as a photograph, a painting or a sketch",
        read=read,
        needs_words=True,
    )
)
