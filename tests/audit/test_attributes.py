import json
from dataclasses import replace

import numpy as np
import pytest
import toy

from unconfound.audit import audit_examples
from unconfound.data.examples import Examples
from unconfound.data.sources import ArrayImages
from unconfound.report.audit import audit_report

ROWS = np.arange(160)
PIXELS, Y = toy.bars(160, classes=2)
SITES = np.where(ROWS < 16, 1 - Y, Y)
TINTED = (PIXELS * np.array([[1, 0.6, 0.6], [0.6, 0.6, 1]])[SITES][:, None, None]).astype(np.uint8)
EXAMPLES = Examples(ArrayImages(TINTED), np.array(["cat", "dog"])[Y])
RNG = np.random.default_rng(0)
COLUMNS = {
    "where": (np.array(["<b>north", "south"])[SITES], "flagged"),
    "taken": ([f"202{site}-01-{1 + row % 28:02}" for row, site in enumerate(SITES)], "flagged"),
    "clerk": (np.where(RNG.random(160) < 0.15, 1 - Y, Y), "not visible"),
    "accession": ([f"a{row}" for row in ROWS], "not testable"),
    "constant": (["x"] * 160, "not testable"),
    "weight": (RNG.random(160).round(3), "unrelated"),
    "day": ([f"2020-{RNG.integers(1, 13):02}-{RNG.integers(1, 29):02}" for _ in ROWS], "unrelated"),
    "breed": (2 * Y + ROWS // 80, "restates the label"),
    "size": ((Y + RNG.random(160)).round(2), "restates the label"),
    "second opinion": (np.array(["Cat", "Dog"])[SITES], "restates the label"),
    "only for dogs": (np.where(Y, "yes", ""), "restates the label"),
    "Hospital ID": (Y, "inseparable"),
}


def with_columns(**columns):
    return replace(EXAMPLES, attributes={k: np.array(v).astype(str) for k, v in columns.items()})


@pytest.fixture(scope="module")
def audited():
    examples = with_columns(**{name: values for name, (values, _) in COLUMNS.items()})
    return examples, audit_examples(examples)


def test_each_kind_of_column_gets_its_verdict(audited):
    found = json.loads(json.dumps(audited[1].to_json(), allow_nan=False))["attributes"]
    assert {one["name"]: one["verdict"] for one in found} == {k: v[1] for k, v in COLUMNS.items()}
    where = next(one for one in found if one["name"] == "where")
    assert (where["flagged"], where["counts"]) == (True, [[72, 8], [8, 72]])
    assert where["score"] == pytest.approx(0.9) and where["visible"] > 0.95
    assert where["collect"][0] == {"class": "cat", "value": "south", "count": 12}


def test_the_text_and_the_page_say_what_to_collect_and_what_cannot_be_told(audited):
    examples, audit = audited
    text, page = " ".join(audit.text().split()), audit_report(audit, examples)
    assert "cat 72 8 dog 8 72" in text and "collect 12 more of 'cat' with where = south" in text
    assert "cannot be told apart" in text and "cannot be told apart" in page
    assert "&lt;b&gt;north" in page and "<b>north" not in page
    assert next(cue for cue in audit.cues if cue.name == "colour").explained_by


def test_shuffled_columns_are_not_flagged():
    columns = {f"site {n}": np.random.default_rng(n).permutation(SITES) for n in range(20)}
    assert not audit_examples(with_columns(**columns)).tied_attributes


def test_a_class_from_one_site_alone_is_named():
    kept = np.flatnonzero((Y == 0) | (SITES == 1))
    (found,) = audit_examples(with_columns(site=SITES).subset(kept)).attributes
    assert (found.flagged, found.alone) == (True, {"dog": "1"})
    assert "cannot be told apart" in found.remarks()[0]


def test_a_number_is_audited_in_bands():
    values = SITES + np.random.default_rng(1).random(160) * 1.3
    examples = with_columns(site=SITES, months=(12 * values).round(1), high=values > 1)
    examples = replace(examples, labels=values, task="number", label_names=("age",))
    audit = audit_examples(examples)
    verdicts = {one.name: one.verdict for one in audit.attributes}
    assert verdicts == {"site": "flagged"} | dict.fromkeys(["months", "high"], "restates the label")
    assert "colour" in [cue.name for cue in audit.cues if cue.flagged]
    assert "in 3 bands" in audit_report(audit, examples)


def test_each_of_several_labels_is_audited():
    other = np.random.default_rng(1).random(160) < 0.4
    y = np.stack([other, Y, other ^ (ROWS < 3), 0 * Y], axis=1).astype(np.float32)
    y[-5:, 1] = np.nan
    examples = replace(with_columns(site=SITES), labels=y, task="labels", label_names=tuple("abcd"))
    audit = audit_examples(examples)
    assert [(one.flagged, one.label) for one in audit.attributes] == [(True, "b")]
    assert {cue.label for cue in audit.cues if cue.flagged} == {"b"}
    assert [(pair.labels, pair.apart) for pair in audit.label_pairs] == [(["a", "c"], 3)]
    assert audit.unscored_classes == ["d"] and "come together" in audit_report(audit, examples)
