"""Accuracy of a bundle on labelled images."""

import os
from pathlib import Path
from typing import Any

from edgenet.data.images import try_read_image
from edgenet.errors import EdgenetError
from edgenet.measure.detection import EVAL_CONFIDENCE
from edgenet.measure.labelled import open_labelled
from edgenet.parallel import WORKERS, in_parallel
from edgenet.progress import track
from edgenet.runtime.engine import load


def evaluate(bundle: str | os.PathLike[str], data: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """`top1` and `top5`, or `ap` and `ap50`, in percent; the number of `images`; and the `broken` files left out.

    `options` are those of `edgenet.load`.
    """
    # Whole images in parallel beat one image on every core, and decoding overlaps with them.
    options.setdefault("streams", WORKERS)
    with load(bundle, **options) as engine:
        dataset, batch = open_labelled(Path(data), engine.card), engine.bundle.manifest.batch

        def summarise(start: int) -> dict[Path, Any]:
            paths = dataset.images[start : start + batch]
            frames = {path: frame for path in paths if (frame := try_read_image(path)) is not None}
            results = engine(list(frames.values()), confidence=EVAL_CONFIDENCE)
            return {path: dataset.summarise(path, result) for path, result in zip(frames, results, strict=True)}

        starts = range(0, len(dataset.images), batch)
        summaries = {}
        for part in track(in_parallel(summarise, starts, WORKERS + 1), "Evaluating", len(starts)):
            summaries.update(part)
    if not summaries:
        raise EdgenetError(f"No image of {data} could be read.")
    broken = [os.fspath(path) for path in dataset.images if path not in summaries]
    facts = {"images": len(summaries), "broken": broken, "backend": engine.backend, "precision": engine.precision}
    return dataset.score(summaries) | facts
