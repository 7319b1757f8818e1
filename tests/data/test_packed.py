import io
import json

import numpy as np
import pytest
from PIL import Image

from unconfound.data.reading import read_labelled, read_unlabelled
from unconfound.errors import UnconfoundError

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")


def levels(images):
    return images.array(range(len(images)), (4, 4))[:, 0, 0, 0].tolist()


def write_parquet(file, greys, labels):
    pa = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    images = []
    for grey in greys:
        Image.new("L", (4, 4), grey).save(stream := io.BytesIO(), "PNG")
        images.append({"bytes": stream.getvalue(), "path": "same.png"})
    features = {"label": {"names": ["bar", "ring"], "_type": "ClassLabel"}}
    table = pa.table({"image": images, "label": labels, "site": ["n"] * len(labels)})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(metadata), file)


def test_parquet_as_hugging_face_writes_it(tmp_path):
    (tmp_path / "data").mkdir()
    write_parquet(tmp_path / "data/train-00000-of-00001.parquet", [10, 20, 30], [1, -1, 0])
    write_parquet(tmp_path / "data/test-00000-of-00001.parquet", [40], [0])
    examples = read_labelled(tmp_path)
    rows = sorted(zip(levels(examples.inputs), examples.labels, examples.splits, strict=True))
    assert rows == [(10, "ring", "train"), (30, "bar", "train"), (40, "bar", "test")]
    assert list(examples.attributes) == ["site"]
    assert levels(read_unlabelled(tmp_path / "data/test-00000-of-00001.parquet")) == [40]


def test_npz_as_medmnist_writes_it(tmp_path):
    images = np.array([10, 20, 30], np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
    file, others = tmp_path / "a.npz", {"train_images": images[:2], "val_images": images[2:]}
    np.savez(file, **others, train_labels=[[1], [0]], val_labels=[[1]])
    examples = read_labelled(file)
    assert (levels(examples.inputs), examples.labels.tolist()) == ([10, 20, 30], ["1", "0", "1"])
    assert examples.splits.tolist() == ["train", "train", "val"]
    np.savez(file, **others, train_labels=[[1, 1], [0, 0]], val_labels=[[0, 1]])
    assert read_labelled(file).labels.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_other_files_are_refused_by_their_cause(tmp_path):
    np.savez(tmp_path / "a.npz", weights=np.eye(2))
    np.savez(tmp_path / "b.npz", images=np.array([{}], object))
    (tmp_path / "c.parquet").write_text("path,label")
    for name, cause in {
        "a.npz": "no NumPy arrays called",
        "b.npz": "pickle",
        "c.parquet": "Parquet",
    }.items():
        with pytest.raises(UnconfoundError, match=cause):
            read_labelled(tmp_path / name)
