"""Finding, decoding and splitting images, and the feature cache."""
