"""The parts of an audit that judge single images. A fit has no use for them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unconfound.audit.answers import Answers
from unconfound.audit.label_issues import Evidence, LabelCheck, check_labels
from unconfound.audit.results import Audit
from unconfound.audit.slices import Looks, find_weak_slices
from unconfound.backbones.views.lens import Lens
from unconfound.cues.photo import Sight
from unconfound.data.clusters import cluster_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.splits import encode


def judge_images(
    audit: Audit,
    examples: Examples,
    lens: Lens | None,
    concepts: Sequence[str],
    answers: Answers | None,
    label_check: bool,
    seed: int,
) -> Audit:
    """`audit` with its suspect labels and, given `answers`, its weak slices."""
    images = examples.inputs
    assert isinstance(images, Images)
    labels, clusters = encode(examples.labels, audit.classes), cluster_numbers(examples)

    def sight(lens: Lens, rows: np.ndarray) -> Sight:
        views = lens.views(images.subset(rows), lens.extractor.choose_precision(images))
        return Sight(views, lens.text, concepts)

    checked = LabelCheck(not_checked="The check was turned off.")
    if label_check:
        if lens is None:
            evidence = Evidence.of_edges(images, [cue.name for cue in audit.shortcuts])
        else:
            evidence = Evidence.of_objects(sight(lens, np.arange(len(images))))
        checked = check_labels(images, evidence, labels, clusters, audit.classes, seed)
    if answers is None:
        return replace(audit, label_check=checked)
    rows = answers.rows
    looks = Looks.of_views(sight(lens, rows)) if lens else Looks.of_pixels(images.subset(rows))
    search = find_weak_slices(looks, answers, labels[rows], clusters[rows], audit.classes, seed)
    return replace(audit, label_check=checked, slice_search=search)
