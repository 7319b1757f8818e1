"""Which new images are most worth labelling."""

import math
import warnings

import numpy as np
from scipy.stats import rankdata
from sklearn.cluster import KMeans

from unconfound.stats.gaussian import distinct_rows

_CANDIDATES = 2000


def candidates(margins: np.ndarray, count: int) -> np.ndarray:
    """The rows among which `count` are chosen, spread evenly over the margins and in order."""
    step = math.ceil(len(margins) / max(_CANDIDATES, 3 * count))
    return np.sort(np.argsort(margins, kind="stable")[::step])


def worth_labelling(margins: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows, the least sure first.

    They are the centres of k-means clusters in which unsure answers weigh more (Prabhu et al.,
    2021). The least sure alone would leave out whatever a shift made confidently wrong.
    """
    rows = np.array(distinct_rows(vectors))
    if len(rows) > count:
        with warnings.catch_warnings(action="ignore"):  # Near copies can leave a cluster empty.
            clusters = KMeans(count, n_init=3, random_state=0)
            clusters.fit(vectors[rows], sample_weight=rankdata(-margins[rows]))
        central_first = np.argsort(clusters.transform(vectors[rows]).min(1), kind="stable")
        rows = rows[central_first[np.unique(clusters.labels_[central_first], return_index=True)[1]]]
    return rows[np.argsort(margins[rows], kind="stable")]
