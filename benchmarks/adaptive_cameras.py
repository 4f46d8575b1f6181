"""How many RTSP cameras each side keeps up with. The servers share the same cores, and only copy packets."""

import subprocess
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from adaptive_agreement import agreement, as_rows, every_frame
from adaptive_clips import read_frames
from rtsp_camera import RtspServer

import edgenet

FPS, FILM_FRAMES = 10, 400
SETTLING_SECONDS, SECONDS = 2, 8
KEEPING_UP = 0.97
"""Of all frames. Each camera may also miss one at either end of the time that is counted."""


class Tally:
    """Counts each camera's results, from a moment after all have given one."""

    def __init__(self, count: int) -> None:
        self._count, self._seen, self._results, self._start = count, set(), Counter(), np.inf
        self._deadline = time.monotonic() + 30 + 3 * count

    @property
    def is_over(self) -> bool:
        return time.monotonic() > min(self._start + SECONDS, self._deadline)

    def add(self, camera: int) -> bool:
        """Whether that result counts."""
        self._seen.add(camera)
        if len(self._seen) == self._count:
            self._start = min(self._start, time.monotonic() + SETTLING_SECONDS)
        if counts := time.monotonic() >= self._start and not self.is_over:
            self._results[camera] += 1
        return counts

    def figures(self) -> dict:
        shares = np.array([self._results[camera] for camera in range(self._count)]) / (FPS * SECONDS)
        return {
            "keeps_up": bool(shares.mean() >= KEEPING_UP and shares.min() >= KEEPING_UP - 2 / (FPS * SECONDS)),
            "fps": {"mean": round(FPS * shares.mean(), 2), "least": round(FPS * shares.min(), 2)},
        }


def cameras(
    engine: edgenet.Engine, export: Path, clips: list[Path], ours: list[int], theirs: list[int], work: Path
) -> dict:
    """Each side tries its numbers of cameras in order, until one is too many. The clips are dealt out in turn."""
    films = [_film(clip, work) for clip in clips]
    exact = {
        _fingerprint(frame): rows
        for film in films
        for frame, rows in zip(read_frames(film), every_frame(engine, film, work), strict=True)
    }
    sides: dict[str, tuple[Callable, list[int]]] = {
        "edgenet": (partial(_adaptive, engine, exact), ours),
        "Ultralytics, a .streams file": (partial(_streams_file, export, work), theirs),
        "Ultralytics, a thread and a model each": (partial(_thread_each, export), theirs),
    }
    results: dict[str, dict] = {name: {} for name in sides}
    with _filming(films, max(*ours, *theirs), work) as urls:
        for turn in range(max(len(ours), len(theirs))):
            for name, (watch, counts) in sides.items():
                if turn < len(counts) and all(trial["keeps_up"] for trial in results[name].values()):
                    results[name][counts[turn]] = watch(urls[: counts[turn]])
                    print(name, counts[turn], results[name][counts[turn]], flush=True)
    return results


def _adaptive(engine: edgenet.Engine, exact: dict[int, np.ndarray], urls: list[str]) -> dict:
    tally, counted, damaged = Tally(len(urls)), [], 0
    with engine.stream(urls, adaptive=True) as stream:
        while not tally.is_over:
            if not (event := stream.poll(0.1)):
                continue
            fingerprint = _fingerprint(event.frame)
            if fingerprint not in exact:  # It is no frame of the films, so it counts as lost.
                damaged += 1
            elif tally.add(event.channel):
                counted.append((event.result, fingerprint, event.inferred, event.latency))
    found, fingerprints, inferred, latencies = zip(*counted, strict=True)
    return {
        **tally.figures(),
        "damaged_frames": damaged,
        "inferred": round(100 * np.mean(inferred), 1),
        "median_latency_ms": round(1000 * np.median(latencies)),
        **agreement((as_rows(boxes), exact[key]) for boxes, key in zip(found, fingerprints, strict=True)),
    }


def _streams_file(export: Path, work: Path, urls: list[str]) -> dict:
    (listing := work / "cameras.streams").write_text("\n".join(urls))
    _follow(export, str(listing), range(len(urls)), tally := Tally(len(urls)))
    return tally.figures()


def _thread_each(export: Path, urls: list[str]) -> dict:
    tally = Tally(len(urls))
    with ThreadPoolExecutor(len(urls)) as pool:
        list(pool.map(lambda camera: _follow(export, urls[camera], range(camera, camera + 1), tally), range(len(urls))))
    return tally.figures()


def _follow(export: Path, source: str, cameras: range, tally: Tally) -> None:
    """Its loader sleeps for a frame's time when it has none. Only with its buffer does that lose no frame."""
    from ultralytics import YOLO

    model = YOLO(export, task="detect")
    results = model.predict(source, stream=True, stream_buffer=True, iou=0.45, verbose=False)
    for number, _ in enumerate(results):
        tally.add(cameras[number % len(cameras)])
        if tally.is_over:
            break
    results.close()


def _film(clip: Path, work: Path) -> Path:
    """As a camera would send it: at FPS, without B-frames, and with a key frame each second."""
    if not (path := work / f"{clip.stem}-camera.mp4").exists():
        coding = f"-an -vf fps={FPS} -frames {FILM_FRAMES} -c:v libx264 -preset veryfast -bf 0 -g {FPS}"
        subprocess.run(["ffmpeg", "-v", "error", "-i", clip, *coding.split(), path], check=True)
    return path


@contextmanager
def _filming(films: list[Path], count: int, work: Path) -> Iterator[list[str]]:
    server = RtspServer(work)
    try:
        server.start()
        # Each starts at another time in its film, so that any few seconds show all of it.
        urls = [server.play(films[number % len(films)], 7 * number % 29) for number in range(count)]
        server.discard_log()
        yield urls
    finally:
        server.kill()


def _fingerprint(frame: np.ndarray) -> int:
    return zlib.crc32(frame[::8].tobytes())
