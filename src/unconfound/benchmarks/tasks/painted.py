"""The base of the benchmarks that paint their own shortcuts on MNIST or CIFAR-10."""

from typing import ClassVar

from unconfound.benchmarks.benchmark import Benchmark, Metric
from unconfound.benchmarks.datasets.small_images import Parts, Pictures, read_small_images
from unconfound.data.examples import Examples


class Painted(Benchmark):
    """One data set, painted in one way for training and in others for the test."""

    source: ClassVar[str]  # mnist or cifar

    def paint(self, part: Pictures, split: str) -> Examples:
        """`split` may also be the name of a training set."""
        raise NotImplementedError

    def read(self) -> Parts:
        return read_small_images(self.source, self.data)

    def training(self, trial: str) -> Examples:
        return self.paint(self.read()[0].at_most(self.profile.training_images), trial)

    def test(self, split: str) -> Examples:
        return self.paint(self.read()[1].at_most(self.profile.test_images), split)


class ForTuning(Painted):
    """Tests on held-back training images, so no published figure applies."""

    metrics: ClassVar = {"accuracy": Metric("Accuracy")}

    def read(self) -> Parts:
        return super().read()[0].held_back()
