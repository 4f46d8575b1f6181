"""Images labelled with boxes, whatever format they came in."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgenet.errors import EdgenetError


@dataclass(frozen=True, eq=False)
class Objects:
    """One image's labels."""

    corners: NDArray[np.float64]
    """xyxy as shares of the upright image's width and height."""
    class_id: NDArray[np.intp]
    crowd: NDArray[np.bool_]
    """Regions of many objects, in which a detection is neither right nor wrong."""
    stated_size: tuple[int, int] | None = None

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[float, ...]], stated_size: tuple[int, int] | None = None) -> "Objects":
        """From (left, top, right, bottom, class, crowd). Repeats and boxes with no area in the image are dropped."""
        table = np.array(list(dict.fromkeys(rows)), np.float64).reshape(-1, 6)
        table[:, :4] = table[:, :4].clip(0, 1)
        table = table[(table[:, 2:4] > table[:, :2]).all(1)]
        return cls(table[:, :4], table[:, 4].astype(np.intp), table[:, 5] > 0, stated_size)


@dataclass(frozen=True, eq=False)
class DetectionSet:
    source: Path
    class_names: tuple[str, ...]
    images: list[Path]
    objects: Mapping[Path, Objects] = field(repr=False)
    frame_sizes: dict[Path, tuple[int, int]] = field(default_factory=dict, repr=False)
    """The height and width of the images that have been decoded for scoring."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, part: slice) -> "DetectionSet":
        return self.only(self.images[part])

    def only(self, images: Iterable[Path]) -> "DetectionSet":
        return replace(self, images=list(images))

    def xyxy(self, image: Path, frame_size: tuple[int, int]) -> NDArray[np.float64]:
        """The image's boxes in pixels, given its height and width as decoded."""
        objects, (height, width) = self.objects[image], frame_size
        stated_height, stated_width = objects.stated_size or frame_size
        stated, alike = stated_height / stated_width, partial(math.isclose, rel_tol=0.02)
        if alike(stated, width / height) and not alike(stated, height / width):
            raise EdgenetError(
                f"{self.source} says that {image} is {stated_width} wide and {stated_height} high, but upright it "
                "is the other way round: it was labelled without its EXIF rotation. Remove the image's orientation tag."
            )
        return objects.corners * (width, height, width, height)
