"""What every method is written against."""

from torch import nn


class Encoder(nn.Module):
    """Maps a batch of x to N x `width`. x is pixels from 0 to 1, or a feature vector."""

    width: int
