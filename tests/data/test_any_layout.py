"""One data set, written in random layouts, spellings and encodings, is always read the same."""

import csv
import io
import json
import random

import pytest
from made_up_data import read_as_lists

from unconfound.data.hints import Hints
from unconfound.errors import UnconfoundError

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")

CLASSES = [
    (("cat", "great dane", "NA"), ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
    (("007", "1", "10"), ("utf-8", "utf-32")),
    (("bus", "car", "train"), ("ascii",)),
    (("café", "niño", "Größe"), ("utf-8", "utf-16", "cp1252")),
    (("猫", "イヌ", "鳥"), ("utf-8", "shift-jis")),
    (("кошка", "собака", "лиса"), ("utf-8-sig", "cp1251")),
]
SPLIT_NAMES = [
    ("train", "val", "test"),
    ("Training", "Validation", "Testing"),
    ("train", "valid", "holdout"),
    ("seg_train", "seg_val", "seg_test"),
    ("train_v2", "dev_v2", "test_v2"),
    ("TrainSet", "ValSet", "TestSet"),
]


class Writer:
    """Each image file holds the number of its row, so a reading can be checked against it."""

    def __init__(self, root, seed):
        self.root, self.rng = root, random.Random(seed)
        self.classes, encodings = self.rng.choice(CLASSES)
        self.encoding = self.rng.choice(encodings)
        splits = self.rng.choice([[None], ["train", "test"], ["train", "val", "test"]])
        self.rows = [(label, split) for split in splits for label in self.classes * 2]
        names = self.rng.choice(SPLIT_NAMES)
        self.spelled = dict(zip(("train", "val", "test"), names, strict=True)) | {None: ""}
        self.suffix = self.rng.choice([".png", ".JPG", ".tiff"])
        self.stem = self.rng.choice(["{:04}", "shot {}", "a.{}"])

    def maybe(self, value):
        return self.rng.choice(["", value])

    def image(self, row, *folders):
        # Names start again in each split, as they do in competitions.
        name = self.stem.format(row % 6) + self.suffix
        path = self.root.joinpath(*folders, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(row))
        return path

    def table(self, stem, rows, with_splits=False):
        """`rows` are pairs of a path's cell and a row's number."""
        choose = self.rng.choice
        kind = choose(["csv", "csv", "one-hot", "json", "jsonl", "xlsx", "txt"])
        path, label = (
            choose(["file_name", "Image", "image_id"]),
            choose(["label", "Class", "species"]),
        )
        split = choose(["split", "Usage", "part"])
        records = []
        for cell, row in rows:
            name, own_split = self.rows[row]
            one_hot = {each: int(each == name) for each in self.classes}
            records.append({path: cell} | (one_hot if kind == "one-hot" else {label: name}))
            if with_splits and own_split:
                records[-1][split] = self.spelled[own_split]
        header = self.rng.sample(list(records[0]), len(records[0]))
        if kind == "xlsx":
            book = pytest.importorskip("openpyxl").Workbook()
            for cells in [header, *([record[key] for key in header] for record in records)]:
                book.active.append(cells)
            book.save(self.root / f"{stem}.xlsx")
            return self.root / f"{stem}.xlsx"
        if kind == "json":
            text = json.dumps(records, ensure_ascii=False, indent=choose([None, 1]))
        elif kind == "jsonl":
            text = "\n".join(json.dumps(record, ensure_ascii=False) for record in records)
        elif kind == "txt" and len(header) == 2 and rows[0][0].endswith(self.suffix):
            text = "\n".join(f"{record[path]} {record[label]}" for record in records)
        else:
            kind, stream = "csv", io.StringIO()
            ends, quoting = choose(["\n", "\r\n"]), choose([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            writer = csv.DictWriter(
                stream, header, delimiter=choose(",;\t"), lineterminator=ends, quoting=quoting
            )
            writer.writeheader()
            writer.writerows(records)
            text = self.maybe("Our images\n\n") + stream.getvalue()
        (self.root / f"{stem}.{kind}").write_bytes(text.encode(self.encoding))
        return self.root / f"{stem}.{kind}"

    def by_split(self):
        for split in dict.fromkeys(split for _, split in self.rows):
            yield self.spelled[split], [n for n, row in enumerate(self.rows) if row[1] == split]

    def class_folders(self):
        wrapper, doubled, split_first = self.maybe("archive"), self.maybe(True), self.maybe(True)
        domains = self.rng.choice([["", ""], ["photo", "sketch"]])
        shard = "" if domains[0] else self.maybe("part_{}")
        for row, (label, split) in enumerate(self.rows):
            split, half = self.spelled[split], row // 3 % 2
            above = (
                [split, doubled and split, domains[half]] if split_first else [domains[half], split]
            )
            self.image(row, wrapper, *above, label, shard.format(half))
        return self.root

    def label_file_in_each_folder(self):
        stem, inner = self.rng.choice(["metadata", "_classes"]), self.maybe("images/")
        for folder, rows in self.by_split():
            cells = [(inner + self.image(row, folder, inner).name, row) for row in rows]
            self.table(f"{folder or '.'}/{stem}", cells)
        return self.root

    def ids_beside_the_folders(self):
        part = self.rng.choice(["stem", "name"])
        for folder, rows in self.by_split():
            cells = [(getattr(self.image(row, folder or "images"), part), row) for row in rows]
            self.table(folder or "labels", cells)
        return self.root

    def one_list(self):
        slash = self.rng.choice("/\\")
        paths = [self.image(row, f"batch_{row // 6}") for row in range(len(self.rows))]
        cells = [(path.parent.name + slash + path.name, row) for row, path in enumerate(paths)]
        return self.rng.choice([self.table("labels", cells, with_splits=True), self.root])

    def write(self):
        layouts = [self.label_file_in_each_folder, self.ids_beside_the_folders, self.one_list]
        data = self.rng.choice([self.class_folders] * 2 + layouts)()
        if self.maybe(True):
            self.image(999, "unlabelled").rename(self.root / "unlabelled/new.png")
        return data


def test_every_layout_gives_the_same_images_labels_and_splits(tmp_path):
    for seed in range(200):
        writer = Writer(tmp_path / str(seed), seed)
        data = writer.write()
        try:
            listing = read_as_lists(data)
        except UnconfoundError as refusal:
            # Only these are ambiguous, and the flag that the refusal names must settle them.
            assert writer.encoding in ("shift-jis", "cp1251"), f"seed {seed}: {refusal}"
            assert "--encoding" in str(refusal)
            listing = read_as_lists(data, Hints(encoding=writer.encoding))
        numbers = [int(path.read_text()) for path in listing.paths]
        splits = listing.splits or [None] * len(numbers)
        read = sorted(zip(numbers, zip(listing.labels, splits, strict=True), strict=True))
        assert read == list(enumerate(writer.rows)), f"seed {seed}"
