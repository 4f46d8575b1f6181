"""Accuracy of a bundle on labelled images."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from edgenet.bundle import Bundle
from edgenet.data.images import try_read_image
from edgenet.errors import EdgenetError
from edgenet.measure.detection import EVAL_CONFIDENCE
from edgenet.measure.labelled import open_labelled
from edgenet.parallel import WORKERS, in_parallel, working_ahead
from edgenet.preprocess import Image
from edgenet.progress import track
from edgenet.runtime.engine import load

PIXELS_AHEAD = 1 << 25
Prepared = list[tuple[Path, Image, tuple[int, int]]]


def evaluate(bundle: str | os.PathLike[str], data: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """`top1` and `top5`, or `ap` and `ap50`, in percent; the number of `images`; and the `broken` files left out.

    `options` are those of `edgenet.load`.
    """
    opened = Bundle.open(bundle)
    opened.require_weights()
    card, batch = opened.manifest.model, opened.manifest.batch
    dataset, summaries = open_labelled(Path(data), card), {}
    starts = range(0, len(dataset.images), batch)

    def prepare(start: int) -> Prepared:
        frames = ((path, try_read_image(path)) for path in dataset.images[start : start + batch])
        return [(path, card.preprocess(frame), frame.shape[:2]) for path, frame in frames if frame is not None]

    def summarise(prepared: Prepared) -> dict[Path, Any]:
        outputs = engine.run(np.stack([image for _, image, _ in prepared]))
        return {
            path: dataset.summarise(path, engine.interpret([output[row] for output in outputs], size, EVAL_CONFIDENCE))
            for row, (path, _, size) in enumerate(prepared)
        }

    # Images are decoded while the engine loads. Whole images side by side beat one image on every core.
    options.setdefault("streams", WORKERS)
    ahead = max(1, PIXELS_AHEAD // (batch * math.prod(card.preprocess.size)))
    with working_ahead(prepare, starts, ahead) as batches, load(opened, **options) as engine:
        for part in track(in_parallel(summarise, filter(None, batches), WORKERS + 1), "Evaluating", len(starts)):
            summaries.update(part)
    if not summaries:
        raise EdgenetError(f"No image of {data} could be read.")
    broken = [os.fspath(path) for path in dataset.images if path not in summaries]
    facts = {"images": len(summaries), "broken": broken, "backend": engine.backend, "precision": engine.precision}
    return dataset.score(summaries) | facts
