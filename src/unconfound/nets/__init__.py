"""Backbones, small encoders, decoders and the Gaussian prior."""
