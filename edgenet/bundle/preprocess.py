"""How a frame becomes a network input. Calibration, evaluation and cameras all use this one definition."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edgenet.bundle.record import Record

Image = NDArray[np.uint8]
"""Height x width x 3 in BGR order, as OpenCV gives it; or a batch of such."""

MAX_INPUT_SIDE = 4096
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Size = tuple[int, int]
Side = Annotated[int, Field(ge=1, le=MAX_INPUT_SIDE)]
Deviation = Annotated[float, Field(gt=0)]
Resize = Literal["crop", "stretch", "letterbox", "letterbox-top-left"]


@dataclass(frozen=True)
class Placement:
    """Where a frame lands in the network input: `input_xy = frame_xy * scale + offset`."""

    scale: tuple[float, float]
    offset: tuple[int, int]


class NetworkInput(NamedTuple):
    pixels: Image
    frame_size: tuple[int, int]
    """The height and width of the frame that it was made from."""


class Step(NamedTuple):
    """Take these rows and columns, and interpolate them to this size."""

    size: Size
    rows: slice = slice(None)
    columns: slice = slice(None)
    cubic: bool = False


class Resizing(NamedTuple):
    steps: list[Step]
    corner: tuple[int, int] = (0, 0)
    """The top and left at which their result lies in the padded input."""


class Preprocess(Record):
    """The host applies the geometry. Colour order and `(pixel / 255 - mean) / std` are part of the graph."""

    size: tuple[Side, Side]
    """Height and width."""
    resize: Resize = "crop"
    crop_fraction: Annotated[float, Field(ge=0.25, le=1)] = 1.0
    """The share of the frame's shorter side that `crop` keeps."""
    interpolation: Literal["linear", "cubic"] = "linear"
    antialias: bool = True
    """Average over source pixels when shrinking, as Pillow does and Darknet does not."""
    pad_value: Annotated[int, Field(ge=0, le=255)] = 127
    color: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """In RGB order whatever `color` is, as is `std`."""
    std: tuple[Deviation, Deviation, Deviation] = (1.0, 1.0, 1.0)

    def placement(self, frame_height: int, frame_width: int) -> Placement:
        height, width = self.size
        if self.resize == "stretch":
            return Placement((width / frame_width, height / frame_height), (0, 0))
        if self.resize != "crop":
            zoom = min(width / frame_width, height / frame_height)
        else:
            zoom = max(int(width / self.crop_fraction) / frame_width, int(height / self.crop_fraction) / frame_height)
        new_width, new_height = max(1, round(frame_width * zoom)), max(1, round(frame_height * zoom))
        left, top = (
            (0, 0) if self.resize == "letterbox-top-left" else ((width - new_width) / 2, (height - new_height) / 2)
        )
        # An odd pixel of padding goes to the right or below, as in Darknet and the later YOLOs.
        offset = (round(left), round(top)) if self.resize == "crop" else (int(left), int(top))
        return Placement((new_width / frame_width, new_height / frame_height), offset)

    def prepare(self, frame: Image) -> NetworkInput:
        return NetworkInput(self(frame), frame.shape[:2])

    def __call__(self, frame: Image) -> Image:
        steps, (top, left) = self.resizing(*frame.shape[:2])
        for step in steps:
            frame = frame[step.rows, step.columns]
            if frame.shape[:2] != step.size:
                frame = np.asarray(cv2.resize(frame, step.size[::-1], interpolation=_method(frame.shape[:2], step)))
        if frame.shape[:2] == self.size:
            return frame
        canvas = np.full((*self.size, 3), self.pad_value, np.uint8)
        canvas[top : top + frame.shape[0], left : left + frame.shape[1]] = frame
        return canvas

    def resizing(self, frame_height: int, frame_width: int) -> Resizing:
        """What is done to a frame of this size, by the host or by a GPU."""
        height, width = self.size
        placement = self.placement(frame_height, frame_width)
        (scale_x, scale_y), (left, top) = placement.scale, placement.offset
        whole, scaled = (frame_height, frame_width), (round(frame_height * scale_y), round(frame_width * scale_x))
        if self.resize != "crop":
            return Resizing(self._scaling(whole, scaled), (top, left))
        if scale_x > 0.5 and scaled[0] * scaled[1] <= 4 * height * width:
            return Resizing([*self._scaling(whole, scaled), _window(-top, -left, self.size)])
        # Cropping first spares a large frame's margins, and is off by under a quarter of an input pixel.
        x, y = min(round(-left / scale_x), frame_width - 1), min(round(-top / scale_y), frame_height - 1)
        rows, columns = max(1, round(height / scale_y)), max(1, round(width / scale_x))
        kept = min(rows, frame_height - y), min(columns, frame_width - x)
        return Resizing([_window(y, x, kept), *self._scaling(kept, self.size)])

    def normalised(self, images: Image) -> NDArray[np.float32]:
        """A uint8 NHWC batch as the float NCHW tensor that the network was trained on."""
        rgb = (images[..., ::-1] / np.float32(255) - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray((rgb if self.color == "rgb" else rgb[..., ::-1]).transpose(0, 3, 1, 2))

    def _scaling(self, start: Size, end: Size) -> list[Step]:
        cubic = self.interpolation == "cubic"
        if not self.antialias:
            return [Step(end, cubic=cubic)]
        # OpenCV averages quickly only when it halves. So halve while that fits, then go to twice the size and halve.
        halvings = _halvings(start, end)
        reached = halvings[-1].size if halvings else start
        rows, columns = (2 * side if side < now else side for side, now in zip(end, reached, strict=True))
        return [*halvings, Step((rows, columns), cubic=cubic), *_halvings((rows, columns), end)]


def _method(size: Size, step: Step) -> int:
    """At an odd whole ratio, as from 1920 to 640, every sample falls on a pixel. Copying that one is twice as quick."""
    if all(old / new % 2 == 1 for old, new in zip(size, step.size, strict=True)):
        return cv2.INTER_NEAREST_EXACT
    return cv2.INTER_CUBIC if step.cubic else cv2.INTER_LINEAR


def _window(top: int, left: int, size: Size) -> Step:
    return Step(size, slice(top, top + size[0]), slice(left, left + size[1]))


def _halvings(size: Size, least: Size) -> list[Step]:
    """Each side halved for as long as it stays at least the given one. At that ratio, linear is the mean of a pair."""
    steps: list[Step] = []
    while size[0] >= 2 * least[0] or size[1] >= 2 * least[1]:
        down, across = 1 + (size[0] >= 2 * least[0]), 1 + (size[1] >= 2 * least[1])
        # An odd pixel is left out at each end in turn, so that the shifts do not add up.
        top, left = (size[0] % down, size[1] % across) if len(steps) % 2 else (0, 0)
        size = size[0] // down, size[1] // across
        steps.append(_window(top, left, (size[0] * down, size[1] * across))._replace(size=size))
    return steps
