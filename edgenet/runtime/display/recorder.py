"""Annotated images and videos on disk. No existing file is ever replaced: a taken name gets a number."""

import itertools
import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2

from edgenet.errors import EdgenetError, UsageError
from edgenet.files import write_atomically
from edgenet.preprocess import Preprocess
from edgenet.runtime.display.drawing import draw
from edgenet.runtime.events import Event
from edgenet.runtime.sources.recorded import Stills, Video, name_for_opencv
from edgenet.runtime.sources.source import Source

log = logging.getLogger(__name__)

# MPEG-4 part 2 is the one encoder that every build of OpenCV has.
CODEC = cv2.VideoWriter.fourcc(*"mp4v")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
USUAL_FPS, MAX_FPS = 30.0, 240.0
LONGEST_FREEZE = 0.5


class Recorder:
    """`destination` is a folder, or the name of a file if there is just one image or one video to write."""

    def __init__(self, destination: Path, sources: Sequence[Source]) -> None:
        self._destination, self._sources = destination, sources
        self._videos: dict[int, VideoFile] = {}
        self._pictures = 0
        self._is_file = destination.suffix[1:].isalnum() and not destination.suffix[1:].isdigit()
        self._is_file &= not destination.is_dir()
        if self._is_file:
            first = sources[0]
            if len(sources) > 1 or (isinstance(first, Stills) and len(first.paths) > 1):
                raise UsageError(f"Several sources or images cannot be saved as {destination}. Give a folder.")
            suffixes = PICTURE_SUFFIXES if isinstance(first, Stills) else VIDEO_SUFFIXES
            if destination.suffix.lower() not in suffixes:
                raise UsageError(f"Cannot save {first.name} as {destination}. Give a folder or {', '.join(suffixes)}.")
        (destination.parent if self._is_file else destination).mkdir(parents=True, exist_ok=True)

    def show(self, event: Event) -> None:
        source = self._sources[event.channel]
        if isinstance(source, Stills):
            self._save_picture(event, source)
            return
        if event.channel not in self._videos:
            for finished in [channel for channel in self._videos if self._sources[channel].state == "finished"]:
                self._videos.pop(finished).close()
            stem = Path(source.name).stem if isinstance(source, Video) else _camera_stem(source.name)
            self._videos[event.channel] = VideoFile(self._free_path(Path(f"{stem}.mp4")), source, event)
        self._videos[event.channel].add(event)

    def close(self) -> None:
        with ExitStack() as closers:  # One failure leaves no other video unfinished.
            while self._videos:
                closers.callback(self._videos.popitem()[1].close)
        if self._pictures and not self._is_file:
            log.info("Saved %d annotated images in %s", self._pictures, self._destination)

    def _save_picture(self, event: Event, source: Stills) -> None:
        name = source.relative_names[Path(event.source)]
        path = self._free_path(name if name.suffix.lower() in PICTURE_SUFFIXES else name.with_suffix(".jpg"))
        encoded, content = cv2.imencode(path.suffix, draw(event.frame, event.result))
        if not encoded:
            raise EdgenetError(f"{event.source} is too large to be saved as {path.suffix}.")
        write_atomically(path, content.tobytes())
        self._pictures += 1
        if self._is_file:
            log.info("Saved %s", path)

    def _free_path(self, name: Path) -> Path:
        wanted = self._destination if self._is_file else self._destination / name
        numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
        return next(path for path in itertools.chain([wanted], numbered) if not (path.exists() or path.is_symlink()))


class VideoFile:
    """A recording keeps every frame. A camera's frames are repeated or skipped so that the video plays in real time."""

    def __init__(self, path: Path, source: Source, first: Event) -> None:
        claimed = source.fps if source.fps and 0.1 <= source.fps <= MAX_FPS else USUAL_FPS
        self._fps = min(claimed, USUAL_FPS) if source.live else claimed
        self._path, self._live = path, source.live
        self._next_frame_at = first.timestamp
        # The codec needs even sides. A camera that comes back at another resolution is fitted into the first.
        height, width = (side + side % 2 for side in first.frame.shape[:2])
        self._fit = Preprocess.model_construct(size=(height, width), resize="letterbox", pad_value=0)
        self._writer = cv2.VideoWriter(name_for_opencv(path), cv2.CAP_FFMPEG, CODEC, self._fps, (width, height))
        if not self._writer.isOpened():
            raise EdgenetError(f"Cannot write a {width}x{height} video to {path}. Check that the folder is writable.")

    def add(self, event: Event) -> None:
        if copies := self._copies_due(event.timestamp) if self._live else 1:
            picture = self._fit(draw(event.frame, event.result))
            for _ in range(copies):
                if self._writer.write(picture) is False:  # OpenCV 4 returns nothing.
                    raise EdgenetError(f"Cannot write to {self._path}. Check that the disk has room.")

    def close(self) -> None:
        self._writer.release()
        # The writer does not report a failure to finish the file.
        if not cv2.VideoCapture(name_for_opencv(self._path)).grab():
            raise EdgenetError(f"{self._path} could not be finished and does not play. Check that the disk has room.")
        log.info("Saved %s", self._path)

    def _copies_due(self, timestamp: float) -> int:
        """An outage, or a step of the clock, becomes a short freeze."""
        if abs(timestamp - self._next_frame_at) > LONGEST_FREEZE + 1 / self._fps:
            self._next_frame_at = timestamp - LONGEST_FREEZE
        copies = max(0, round((timestamp - self._next_frame_at) * self._fps) + 1)
        self._next_frame_at += copies / self._fps
        return copies


def _camera_stem(name: str) -> str:
    return "camera-" + "-".join(re.findall(r"\w+", name.rpartition("://")[2]))[:60]
