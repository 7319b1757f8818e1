import numpy as np
from PIL import Image

from unconfound.data.examples import Examples, join_examples
from unconfound.data.reading import read_labelled


def test_attributes_follow_subsets_and_joins():
    first = Examples(np.eye(3), np.array(["a", "b", "a"]), attributes={"site": np.array([*"xyz"])})
    second = Examples(np.eye(3)[:1], np.array(["b"]))
    joined = join_examples([first.subset([2, 0]), second])
    assert joined.attributes["site"].tolist() == ["z", "x", ""]


def test_spare_columns_and_domain_folders_are_attributes(tmp_path):
    for name in ("photo/cat/a.png", "photo/dog/b.png", "art/cat/c.png"):
        (tmp_path / "d" / name).parent.mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(tmp_path / "d" / name)
    listed = tmp_path / "list.csv"
    listed.write_text("path,label,env,age\nd/art/cat/c.png,cat,x,3\nd/photo/dog/b.png,dog,y,\n")
    attributes = {name: own.tolist() for name, own in read_labelled(listed).attributes.items()}
    assert attributes == {"env": ["x", "y"], "age": ["3", ""]}
    assert read_labelled(tmp_path / "d").attributes["domain"].tolist() == ["art", "photo", "photo"]
