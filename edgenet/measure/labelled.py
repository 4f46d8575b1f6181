"""Labelled images of either task, and how results on them are scored."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from edgenet.card import ModelCard
from edgenet.data import detection_sets
from edgenet.data.class_folders import find_split, labelled_images, training_split
from edgenet.data.images import list_images
from edgenet.errors import EdgenetError
from edgenet.measure.detection import average_precision

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledSet:
    images: list[Path]
    summarise: Callable[[Path, Any], Any]
    """The little of an image's result that scoring needs."""
    score: Callable[[Mapping[Path, Any]], dict[str, float]]
    """Percentages, from the summaries of any of the images."""
    headline: str
    """The score that accuracy budgets refer to."""


def open_labelled(path: Path, card: ModelCard) -> LabelledSet:
    """The set's validation part, or the images that training held out, or else all of it."""
    if card.task == "detect":
        boxes = detection_sets.open_detection_set(path, "val")
        return LabelledSet(
            list(boxes.images), lambda _, found: found, lambda found: average_precision(boxes, found, card), "ap50"
        )
    if card.task == "raw":
        raise EdgenetError(f"{card.arch} is neither a classifier nor an edgenet detector, so labels cannot score it.")
    truth = labelled_classes(path, card)

    def rank(image: Path, result: Any) -> int:
        return [*result.top_ids(5), truth[image]].index(truth[image])

    def score(ranks: Mapping[Path, int]) -> dict[str, float]:
        return {f"top{k}": 100 * sum(rank < k for rank in ranks.values()) / len(ranks) for k in (1, 5)}

    return LabelledSet(list(truth), rank, score, "top1")


def labelled_classes(path: Path, card: ModelCard) -> dict[Path, int]:
    truth = dict(labelled_images(find_split(path, "val") or find_split(path, "train") or path, card))
    if _was_trained_on(path, card):
        held_out = set(chain(*training_split(path)[1].values()))
        if len(held_out) < len(truth):
            log.info("The model was trained on %s, so only the %d images held out then count.", path, len(held_out))
        truth = {image: number for image, number in truth.items() if image in held_out}
    return truth


def training_images(path: Path, card: ModelCard) -> list[Path]:
    """The set's training part, or all of it if it has no such part."""
    if card.task == "detect":
        return list(detection_sets.open_detection_set(path, "train").images)
    if _was_trained_on(path, card):
        return list(chain(*training_split(path)[0].values()))
    return list_images(find_split(path, "train") or path)


def _was_trained_on(path: Path, card: ModelCard) -> bool:
    return card.training_images is not None and Path(card.training_images).resolve() == path.resolve()
