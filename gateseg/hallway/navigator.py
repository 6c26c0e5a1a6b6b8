"""From a frame of a hallway to a velocity."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gateseg.core.errors import InputError
from gateseg.core.images import Image, resize, size_of
from gateseg.flight.commands import Velocity
from gateseg.geometry.camera import Camera
from gateseg.hallway.maps import GRID, MAPS, STEP_METRES, bin_directions
from gateseg.hallway.steering import Steering
from gateseg.hallway.task import TASK
from gateseg.hallway.view import level_view
from gateseg.inference.cameras import camera_of, check_shape
from gateseg.inference.model import LoadedModel, check_array, model_for

SPEED, MAX_SPEED = 0.3, 2.0  # m/s
MAX_YAW_RATE_DEG = 60.0


class Navigator:
    """A hallway model and its steering. It turns to face the way that it goes, and slows down only to turn."""

    def __init__(
        self,
        model: LoadedModel | str | Path = "hallway",
        camera: Camera | str | Path | None = None,
        speed: float = SPEED,
        tilt_deg: float = 0.0,
        rate_hz: float = 30.0,
        stretch: bool = False,
        threads: int | None = None,
        max_yaw_rate_deg: float = MAX_YAW_RATE_DEG,
    ) -> None:
        """Load a model file or a bundled name, for a caller that steps `rate_hz` times a second at `speed` m/s.

        Frames from a `camera` that is tilted up by `tilt_deg` are reprojected to the model's level camera, whose view
        they must cover. Without one they are taken to be from the model's, and must have its shape unless `stretch`.
        A turn that would pass `max_yaw_rate_deg` a second is flown more slowly, along the same path.
        """
        if not 0 < speed <= MAX_SPEED:
            raise InputError(f"the speed must be above 0 and at most {MAX_SPEED:g} m/s, not {speed}.")
        if not speed / STEP_METRES <= rate_hz < math.inf:  # any slower, and it would turn past the way that it chose
            raise InputError(f"at {speed:g} m/s, rate_hz must be {speed / STEP_METRES:g} or more, not {rate_hz}.")
        if not max_yaw_rate_deg > 0:
            raise InputError(f"the yaw rate's limit must be above 0 degrees a second, not {max_yaw_rate_deg}.")
        if not abs(tilt_deg) <= 90:
            raise InputError(f"the camera's tilt must be from -90 to 90 degrees, not {tilt_deg}.")
        self.model = model_for(TASK, model, threads)
        blank, fix = self.model.run_blank(), "Give one made by `gateseg hallway train`."
        if not self.model.info.camera or blank.shape != (MAPS, GRID, GRID):
            raise InputError(
                f"{self.model.path}: a hallway model names its camera and gives {MAPS} maps of {GRID}x{GRID}, and this "
                f"does not. {fix}"
            )
        if not np.isfinite(blank).all():
            raise InputError(f"{self.model.path}: its output is not finite. {fix}")
        self.camera = Camera.load(camera) if isinstance(camera, str | Path) else camera
        self.speed, self.rate_hz, self.stretch = speed, rate_hz, stretch
        self.max_yaw_rate = math.radians(max_yaw_rate_deg)
        self.view = camera_of(self.model.info.camera)
        """The camera that the maps are of."""
        self.frame_size = (self.camera or self.view).size
        self._reprojection = level_view(self.camera or self.view, tilt_deg, self.view, self.model)
        self._steering = Steering(bin_directions(self.view))
        self.reset()
        self.step(np.zeros((*self.frame_size[::-1], 3), np.uint8))  # warm-up, so that the first real frame is fast
        self.reset()

    def reset(self) -> None:
        """Forget the flight so far."""
        self._steering.reset()
        self._last_speed = self.speed

    def step(self, rgb: Image, goal: ArrayLike | None = None) -> Velocity:
        """Steer by an RGB uint8 frame, (H, W, 3). Output that is not finite raises `FloatingPointError`.

        It takes the safe direction nearest to `goal`, which is (forward, left, up) from where the drone faces now.
        Without one it wanders.
        """
        return self.act(self.see(rgb), goal)

    def see(self, rgb: Image) -> np.ndarray:
        """Return the model's maps of a frame, as `gateseg.hallway.maps` describes them."""
        return self.look(self.shrink(rgb))

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """Return the parts of `step`, each of which takes the last one's result."""
        return {"resize": self.shrink, "network": self.look, "steering": self.act}

    def shrink(self, rgb: Image) -> np.ndarray:
        """Check a frame and bring it to the model's camera and size: the first stage of `see`."""
        check_array(rgb)
        if self.camera:
            self.camera.check_frame(size_of(rgb))
        elif not self.stretch:
            check_shape(size_of(rgb), self.frame_size)
        if self._reprojection:
            return self._reprojection.image(resize(rgb, self._reprojection.source.size))
        return resize(rgb, self.model.size)

    def look(self, image: np.ndarray) -> np.ndarray:
        """Run the network: the last stage of `see`."""
        return self._finite(self.model.backend.run(image))

    def act(self, maps: np.ndarray, goal: ArrayLike | None = None) -> Velocity:
        """Steer by maps as `see` gives them."""
        heading = None if goal is None else _unit(goal)
        direction = self._finite(self._steering.choose(self._finite(maps), heading, self._last_speed / self.rate_hz))
        curvature = math.atan2(direction[1], direction[0]) / STEP_METRES
        speed = self._last_speed = min(self.speed, self.max_yaw_rate / abs(curvature)) if curvature else self.speed
        return Velocity(speed * direction, curvature * speed)

    def _finite(self, output: np.ndarray) -> np.ndarray:
        if not math.isfinite(output.sum()):  # argmax would still pick a direction among NaNs
            raise FloatingPointError(f"{self.model.path}: the model's output is not finite.")
        return output


def _unit(goal: ArrayLike) -> np.ndarray:
    direction = np.asarray(goal, float)
    if direction.shape != (3,) or not 0 < (length := math.hypot(*direction)) < math.inf:
        raise InputError(f"a goal must be a direction of three numbers, forward, left and up, not {goal!r}.")
    return direction / length
