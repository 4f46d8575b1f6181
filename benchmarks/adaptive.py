"""Adaptive streams beside Ultralytics' OpenVINO INT8 export at the same shape. Each updates results/adaptive.json.

python benchmarks/adaptive.py files BUNDLE yolo11n.onnx CALIBRATION_IMAGES CLIP... [--versions plain noise]
python benchmarks/adaptive.py cameras BUNDLE yolo11n.onnx CALIBRATION_IMAGES CLIP... --ours 16 20 --theirs 8 9

Both need ffmpeg on PATH, and `cameras` needs mediamtx.
"""

import argparse
import json
import os
from importlib.metadata import version
from pathlib import Path

from adaptive_cameras import cameras
from adaptive_clips import VERSIONS
from adaptive_files import files
from ultralytics_exports import openvino_int8

import edgenet

RESULTS = Path(__file__).parent / "results" / "adaptive.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("files", "cameras"))
    for name in ("bundle", "model", "images"):
        parser.add_argument(name, type=Path)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument(
        "--work", type=Path, default=Path("adaptive-work"), help="for exports and clips, kept for reuse"
    )
    parser.add_argument("--versions", nargs="+", choices=VERSIONS, default=list(VERSIONS))
    parser.add_argument("--turns", type=int, default=3, help="0 measures the agreement alone")
    parser.add_argument("--ours", type=int, nargs="+", default=range(2, 41, 2), help="numbers of cameras to try")
    parser.add_argument("--theirs", type=int, nargs="+", default=range(1, 21))
    given = parser.parse_args()
    given.work.mkdir(exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    # As many streams as `edgenet predict` takes.
    with edgenet.load(given.bundle, "openvino", "int8", streams=min(cores, 4)) as engine:
        export = openvino_int8(given.model, engine.card.preprocess.size, given.images, given.work)
        if given.part == "files":
            section = files(engine, export, given.clips, given.versions, given.turns, given.work)
        else:
            name = ", ".join(clip.stem for clip in given.clips)
            section = {name: cameras(engine, export, given.clips, given.ours, given.theirs, given.work)}
        setup = {"hardware": engine.hardware, "cores": cores, "model": given.model.name}
        setup |= {"size": engine.card.preprocess.size, **{name: version(name) for name in ("openvino", "ultralytics")}}
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results |= {f"{given.part}, setup": setup, given.part: results.get(given.part, {}) | section}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
