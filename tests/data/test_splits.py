import numpy as np
import pytest
from PIL import Image

from unconfound.data.examples import Examples
from unconfound.data.sources import PilImages
from unconfound.data.splits import class_names, encode, evaluation_part, typical_size
from unconfound.errors import UnconfoundError


def numbered(labels, groups=None, splits=None):
    columns = [column and np.array(list(column)) for column in (labels, groups, splits)]
    return Examples(np.arange(len(labels))[:, None], *columns)


def rows(examples):
    return examples.inputs.ravel().tolist()


def test_classes_are_in_natural_order_and_matched_by_name():
    classes = class_names(np.array(["10", "2", "007", "b10", "b9", "7", "2"]))
    assert classes == ["2", "007", "7", "10", "b9", "b10"]
    assert encode(np.array(["10", "007"]), classes).tolist() == [3, 1]
    with pytest.raises(UnconfoundError, match="'07', 'c'"):
        encode(np.array(["c", "2", "07"]), classes)


@pytest.mark.parametrize(("present", "used"), [([0, 1, 2], [0]), ([1, 2], [2]), ([1], [1])])
def test_evaluation_prefers_test_then_val(present, used):
    examples = numbered("aaa", splits=["test", "train", "val"])
    assert rows(evaluation_part(examples.subset(present))) == used


def test_typical_size_is_the_median():
    images = PilImages([Image.new("L", size) for size in [(8, 4), (900, 700), (10, 6)]])
    assert typical_size(images) == (6, 10)
