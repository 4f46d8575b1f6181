"""Training: one loop, and a task for each kind of network."""

from edgenet.train.loop import TrainResult, fit
from edgenet.train.start import train

__all__ = ["TrainResult", "fit", "train"]
