"""A detector's result."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgenet.preprocess import Preprocess


@dataclass(frozen=True, eq=False)
class Detections:
    """One row per object, most confident first. Boxes are in the source frame's pixels."""

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.intp]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    def to_dict(self) -> dict[str, Any]:
        rows = zip(self.xyxy.tolist(), self.confidence.tolist(), self.class_id.tolist(), self.labels, strict=True)
        keys = ("xyxy", "confidence", "class_id", "label")
        return {"detections": [dict(zip(keys, row, strict=True)) for row in rows]}


def select_detections(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_names: tuple[str, ...],
    preprocess: Preprocess,
    frame_size: tuple[int, int],
    confidence: float,
    iou: float,
) -> Detections:
    """Threshold one image's candidates, suppress overlaps within each class, and map the rest back to the frame."""
    candidate, class_id = np.divmod(np.flatnonzero(scores > confidence), scores.shape[1])
    xyxy, found = boxes[candidate], scores[candidate, class_id]
    xywh: Any = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    kept = np.asarray(cv2.dnn.NMSBoxesBatched(xywh, found.tolist(), class_id.tolist(), 0, iou), np.intp)
    placement = preprocess.placement(*frame_size)
    in_frame = (xyxy[kept] - np.tile(placement.offset, 2)) / np.tile(placement.scale, 2)
    clipped = in_frame.clip(0, np.tile(frame_size[::-1], 2)).astype(np.float32)
    return Detections(clipped, found[kept], class_id[kept], [class_names[number] for number in class_id[kept]])
