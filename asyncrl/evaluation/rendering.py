"""Where rendered frames go: a window or a video."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes.util import find_library
from pathlib import Path

import numpy as np

from asyncrl.errors import InputError, RunError
from asyncrl.runs.atomic import replacing

FrameSink = Callable[[np.ndarray], None]

_WINDOW_HEIGHT = 640
_INVISIBLE_DRIVERS = ("dummy", "offscreen")

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


class StopEvaluation(Exception):
    """Ends an evaluation early, as closing the window does."""


def is_plainly_headless() -> bool:
    return not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def prepare_to_draw() -> None:
    """Choose drivers that need no display. SDL would print errors, and MuJoCo would fail."""
    if is_plainly_headless():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        if not os.environ.keys() & {"MUJOCO_GL", "PYOPENGL_PLATFORM"} and find_library("EGL"):
            os.environ["MUJOCO_GL"] = "egl"


def has_display() -> bool:
    prepare_to_draw()
    import pygame

    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in _INVISIBLE_DRIVERS


@contextmanager
def window(title: str, fps: float) -> Iterator[FrameSink]:
    """Small frames are enlarged by a whole factor, so that their pixels stay sharp."""
    import pygame

    clock = pygame.time.Clock()

    def show(frame: np.ndarray) -> None:
        height, width, _ = frame.shape
        zoom = max(1, _WINDOW_HEIGHT // max(height, width))
        size = (width * zoom, height * zoom)
        surface = pygame.display.get_surface()
        if surface is None or surface.get_size() != size:
            surface = pygame.display.set_mode(size)
            pygame.display.set_caption(title)
        picture = pygame.image.frombuffer(frame.tobytes(), (width, height), "RGB")
        surface.blit(pygame.transform.scale(picture, size), (0, 0))
        pygame.display.flip()
        for event in pygame.event.get():
            if event.type == pygame.QUIT or getattr(event, "key", None) == pygame.K_ESCAPE:
                raise StopEvaluation
        clock.tick(fps)

    pygame.display.init()
    try:
        yield show
    finally:
        pygame.display.quit()


@contextmanager
def video(path: Path, fps: float) -> Iterator[FrameSink]:
    """An H.264 file that appears, whole, when the block ends without an error."""
    import imageio_ffmpeg

    writer = None
    shape: tuple[int, ...] = ()

    def record(frame: np.ndarray) -> None:
        nonlocal writer, shape
        if writer is None:
            shape = frame.shape
            # Absolute, so that ffmpeg takes no name for an option or a protocol.
            writer = imageio_ffmpeg.write_frames(
                str(partial.absolute()),
                (shape[1], shape[0]),
                fps=fps,
                quality=8,
                macro_block_size=2,
                ffmpeg_log_level="error",
                output_params=["-f", "mp4"],
            )
            writer.send(None)
        if frame.shape != shape:
            raise RunError(
                f"the environment's picture changed from {shape} to {frame.shape}, but all frames "
                "of a video must have the same size."
            )
        try:
            writer.send(frame)
        except OSError:
            raise RunError(f"ffmpeg could not write {path}.") from None

    with replacing(path) as partial:
        try:
            if path.is_dir():
                raise InputError(f"cannot write {path}: it is a directory.")
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.touch()
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}.") from None
        try:
            yield record
        finally:
            if writer is not None:
                writer.close()
        # imageio-ffmpeg ignores ffmpeg's exit status, and a full disk shows only at the end.
        try:
            imageio_ffmpeg.count_frames_and_secs(str(partial.absolute()))
        except RuntimeError:
            raise RunError(f"ffmpeg could not write {path}.") from None
