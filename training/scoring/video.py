"""Films a run's model, with no screen."""

import dataclasses
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio_ffmpeg
import numpy as np

from rlathlon.common.errors import InputError, one_line
from rlathlon.common.files import atomic_file
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.scoring.rescoring import Changes, score_run

_FIRST_EPISODE = Changes(episodes=1)
_DEFAULT_FPS, _SMALLEST_SIDE = 30, 400
_ENCODERS: dict[str, dict[str, Any]] = {
    "mp4": {"codec": "libx264", "output_params": ["-movflags", "+faststart"]},
    # Browsers slow down a GIF of more than 50 frames a second.
    "gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "output_params": ["-vf", "fps='min(25,source_fps)',split[a][b];[a]palettegen[p];[b][p]paletteuse"],
    },
}


class _LongEnough(BaseException):
    pass


class _Camera(gym.Wrapper[Any, Any, Any, Any]):
    """It lies next to the simulator, so that it also sees the steps that a wrapper skips."""

    def __init__(self, env: gym.Env[Any, Any], take: Callable[[np.ndarray, float], None]) -> None:
        super().__init__(env)
        self._take = take

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._take(np.asarray(self.env.render()), self.metadata.get("render_fps") or _DEFAULT_FPS)
        return result


class _Film:
    def __init__(self, path: Path, seconds: float, cleanup: ExitStack) -> None:
        self._path, self._seconds, self._cleanup = path, seconds, cleanup
        self._writer: Any = None
        self._frames = 0

    def take(self, frame: np.ndarray, fps: float) -> None:
        zoom = max(1, _SMALLEST_SIDE // min(frame.shape[:2]))
        frame = frame[..., :3].repeat(zoom, 0).repeat(zoom, 1)
        padding = [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)]  # H.264 wants even sides
        frame = np.pad(frame, padding, "edge")
        if self._writer is None:
            encoder = _ENCODERS[self._path.suffix[1:]]
            size = frame.shape[1::-1]
            self._writer = imageio_ffmpeg.write_frames(
                self._path, size, fps=fps, macro_block_size=1, ffmpeg_log_level="error", **encoder
            )
            self._cleanup.callback(self._writer.close)
            self._writer.send(None)
        self._writer.send(np.ascontiguousarray(frame, np.uint8))
        self._frames += 1
        if self._frames >= self._seconds * fps:
            raise _LongEnough


def film_run(
    folder: RunFolder, score_key: str | None, kind: str, seconds: float, changes: Changes = _FIRST_EPISODE
) -> Path:
    """The first of the episodes that its score comes from, into its folder."""
    with tempfile.TemporaryDirectory() as workshop:
        draft = Path(workshop) / f"video.{kind}"
        try:
            with suppress(_LongEnough), ExitStack() as cleanup:
                camera = partial(_Camera, take=_Film(draft, seconds, cleanup).take)
                score_run(folder, score_key, dataclasses.replace(changes, camera=camera))
        except InputError:
            raise
        except Exception as error:
            cause = one_line(error, 300)
            raise InputError(f"{folder.path.name}: cannot be filmed ({cause}). See `rlathlon doctor`.") from error
        with (
            atomic_file(video := folder.video(kind, best=changes.best, step=changes.step)) as file,
            draft.open("rb") as source,
        ):
            shutil.copyfileobj(source, file)
    return video
