"""Anchors that suit a data set."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from edgenet.models.detection.yolo import Detector
from edgenet.train.detection.loss import MAX_ANCHOR_RATIO, anchor_ratio

log = logging.getLogger(__name__)

ENOUGH_COVERED = 0.9


def fit_anchors(detector: Detector, sizes: NDArray[np.float64], trained: bool) -> None:
    """Cluster the boxes' (width, height) in input pixels, and give the smallest anchors to the level that had them.

    A `trained` detector's weights depend on its anchors, so it keeps them unless too many boxes are unlike any.
    """
    levels = sorted((level.anchors for level in detector.levels), key=lambda anchors: float(anchors.log().mean()))
    current = torch.cat(levels).cpu()
    covered = (anchor_ratio(torch.from_numpy(sizes)[:, None], current).amin(1) < MAX_ANCHOR_RATIO).float().mean()
    if trained and covered >= ENOUGH_COVERED:
        return
    # Errors of size are relative. The spread stands for augmentation's zoom, and keeps equal boxes apart.
    logs = np.log(np.resize(sizes, (max(len(sizes), 100 * len(current)), 2)))
    logs += np.random.default_rng(0).uniform(-0.3, 0.3, (len(logs), 1))
    centres = KMeans(len(current), n_init=3, random_state=0).fit(logs).cluster_centers_
    fitted = torch.from_numpy(np.exp(centres[centres.sum(1).argsort()]))
    for anchors, new in zip(levels, fitted.split([len(anchors) for anchors in levels]), strict=True):
        anchors.copy_(new)
    log.info("Anchors fitted to %d boxes: %s", len(sizes), " ".join(f"{w:.0f}x{h:.0f}" for w, h in fitted.tolist()))
