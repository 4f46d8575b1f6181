"""Streams from real RTSP servers on loopback: the age of results, recovery from outages, and a soak."""

import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import cv2
import numpy as np
import psutil
from rtsp_camera import RtspCamera, frame_number, free_port

import edgenet

MODEL_SECONDS = 0.1
SAMPLE_SECONDS = 5


@contextmanager
def cameras(count: int, fps: int, width: int, height: int) -> Iterator[list[RtspCamera]]:
    with tempfile.TemporaryDirectory() as folder:
        started = [RtspCamera(Path(folder), fps) for _ in range(count)]
        try:
            yield [camera.start(width, height) for camera in started]
        finally:
            for camera in started:
                camera.kill()


def freshness(bundle: Path, results: int = 300) -> dict:
    """A 30 FPS camera, and an engine slowed to 100 ms. Age runs from before the camera's encoder to the application."""
    with cameras(1, 30, 1280, 720) as [camera], edgenet.load(bundle) as engine:
        run = engine.run

        def slowed(images: np.ndarray) -> list:
            done_at = time.monotonic() + MODEL_SECONDS
            outputs = run(images)
            time.sleep(max(0, done_at - time.monotonic()))
            return outputs

        engine.run = slowed
        numbers, ages, latencies = [], [], []
        for _, event in zip(range(results), engine.stream(camera.url), strict=False):
            numbers.append(frame_number(event.frame))
            ages.append(time.time() - camera.filmed_at[numbers[-1]])
            latencies.append(event.latency)
    return {
        "results": results,
        "repeated_frames": results - len(set(numbers)),
        "age_ms": {"median": round(1000 * np.median(ages)), "max": round(1000 * max(ages))},
        "since_decoding_ms": {"median": round(1000 * np.median(latencies)), "max": round(1000 * max(latencies))},
    }


def recovery(bundle: Path) -> dict:
    """One server is frozen for 10 s and thawed, then killed for 10 s and restarted at another size."""
    with cameras(2, 30, 640, 360) as (flaky, steady), edgenet.load(bundle) as engine:
        stream, steady_times = engine.stream([flaky.url, steady.url]), []

        def watch(seconds: float, until_flaky: bool = False) -> float:
            began = time.time()
            while time.time() < began + seconds:
                if (event := stream.poll(0.05)) and event.channel == 1:
                    steady_times.append(time.time())
                elif event and until_flaky and flaky.filmed_at[frame_number(event.frame)] > began:
                    break
            return round(time.time() - began, 1)

        watch(5)
        flaky.server.send_signal(signal.SIGSTOP)
        watch(10)
        flaky.server.send_signal(signal.SIGCONT)
        after_stall = watch(60, until_flaky=True)
        watch(20)
        flaky.kill()
        watch(10)
        steady_times.append(np.nan)  # Starting a server blocks this loop.
        flaky.start(1280, 720)
        after_restart = watch(60, until_flaky=True)
        return {
            "seconds_to_recover": {"after_stall": after_stall, "after_restart": after_restart},
            "other_camera": {
                "longest_gap_ms": round(1000 * np.nanmax(np.diff(steady_times))),
                "reconnects": stream.status()[1].reconnects,
            },
        }


def soak(bundle: Path, minutes: int = 15) -> dict:
    """`edgenet predict --json --save --serve` on four cameras. One is restarted every minute; SIGTERM ends the run."""
    port = free_port()
    with cameras(4, 10, 320, 240) as filming, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "edgenet", "predict", bundle, *(camera.url for camera in filming)]
        events = Path(folder, "events.jsonl")
        with events.open("w") as output:
            options = ["--json", "--save", folder, "--serve", "--port", str(port)]
            process = psutil.Popen(command + options, stdout=output, stderr=subprocess.DEVNULL)
        by_minute = []
        try:
            for minute in range(1, minutes + 1):
                for _ in range(60 // SAMPLE_SECONDS):
                    time.sleep(SAMPLE_SECONDS)
                    for path in ("health", "metrics", "frames/0.jpg", "frames/3.jpg"):
                        with suppress(HTTPError), urlopen(f"http://127.0.0.1:{port}/{path}") as reply:
                            reply.read()
                by_minute.append({"minute": minute} | _footprint(process))
                filming[0].kill()
                filming[0].start(*((640, 360) if minute % 2 else (320, 240)))
        finally:
            signalled = time.monotonic()
            process.terminate()
            exit_code = process.wait()
        stopped_in = time.monotonic() - signalled
        videos = [cv2.VideoCapture(str(path)) for path in sorted(Path(folder).glob("*.mp4"))]
        return {
            "by_minute": by_minute,
            "results": sorted(Counter(line.split(",")[0] for line in events.read_text().splitlines()).values()),
            "seconds_to_stop": round(stopped_in, 2),
            "exit_code": int(exit_code),
            "playable_frames": [sum(iter(video.grab, False)) for video in videos],
        }


def _footprint(process: psutil.Process) -> dict:
    decoders = process.children()
    return {
        "rss_mib": round(process.memory_info().rss / 2**20, 1),
        "threads": process.num_threads(),
        "open_files": process.num_fds(),
        "decoders": len(decoders),
        "decoders_private_mib": round(sum(child.memory_full_info().uss for child in decoders) / 2**20, 1),
        "decoders_threads": sum(child.num_threads() for child in decoders),
    }
