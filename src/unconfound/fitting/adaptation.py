"""Labelling the target's images from their feature graph, so that a model can learn from them."""

import torch
from torch import Tensor


def pseudo_labels(method, source, source_label, target):
    raise NotImplementedError
