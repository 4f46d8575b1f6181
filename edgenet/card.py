"""What travels with a set of weights, in checkpoints and in bundles."""

from typing import Literal

from edgenet.preprocess import Preprocess, Record

Task = Literal["classify", "detect", "raw"]


class ModelCard(Record):
    arch: str
    task: Task
    """What the outputs are. classify: logits (batch, classes). detect: `boxes` (batch, candidates, 4) as xyxy in
    input pixels and `scores` (batch, candidates, classes) from 0 to 1. raw: whatever the model computes."""
    preprocess: Preprocess
    labels: tuple[str, ...] = ()
    label_ids: tuple[str, ...] = ()
    """Second names by which data sets may know the classes, such as WordNet ids."""
    origin: Literal["published", "converted", "user", "random"]
    """published and converted weights are for everyday photos; random ones serve only for timing."""
    weights: str
    """Where the weights came from, in words."""
    license: str | None = None
    training_images: str | None = None
    """The data set that the weights were trained on, which calibrates them by default."""
