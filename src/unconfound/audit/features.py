"""What an audit measures of the images that it samples, each kind once."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from unconfound.audit.edges import edge_histograms
from unconfound.audit.labelling import Labelling
from unconfound.audit.measuring import measure_cues, working_size
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.images import Images
from unconfound.stats.probe import principal_components

_MOST_COMPONENTS = 24  # of each space
_IMAGES_PER_COMPONENT = 8


class SampleFeatures:
    """The `rows` that its methods take are rows of `images` that lie in some sample."""

    def __init__(
        self,
        images: Images,
        samples: Sequence[Labelling],
        photos_of: Callable[[Images], PhotoFeatures | None],
    ) -> None:
        self.images, self.photos_of = images, photos_of
        self.rows = np.unique(np.concatenate([sample.indices for sample in samples]))
        self.photos = photos_of(images.subset(self.rows))

    def measurements(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        places = np.searchsorted(self.rows, rows)
        return {name: values[places] for name, values in self._measurements.items()}

    def components(self, rows: np.ndarray) -> np.ndarray:
        return self._components[np.searchsorted(self.rows, rows)]

    @cached_property
    def spaces(self) -> list[np.ndarray]:
        """Those in which a site may show."""
        if self.photos:
            return [self.photos.views["whole"], self.photos.views["background"]]
        measured = np.concatenate(list(self._measurements.values()), axis=1)
        return [measured, edge_histograms(self.images.subset(self.rows))]

    @cached_property
    def _measurements(self) -> dict[str, np.ndarray]:
        return measure_cues(self.images.subset(self.rows), working_size(self.images))

    @cached_property
    def _components(self) -> np.ndarray:
        count = min(_MOST_COMPONENTS, 1 + len(self.rows) // _IMAGES_PER_COMPONENT)
        return principal_components(self.spaces, count)
