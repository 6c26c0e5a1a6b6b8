"""From the light that reaches a camera to its picture: automatic exposure, glare and a tone curve."""

import cv2
import numpy as np

from gateseg.render import srgb

MID_GREY = 0.16  # the mean linear level that automatic exposure aims for
KNEE = 0.6  # linear level above which highlights are compressed
GLARE = 0.03  # share of the light that the lens scatters
SOFTNESS = 0.5  # sigma of the lens's blur, in pixels


def auto_exposure(radiance: np.ndarray) -> float:
    """Return the gain that automatic exposure would choose. The brightest 5% of pixels are clipped first."""
    grey = radiance.mean(-1)
    grey = grey[grey > 0]  # outside the lens there is no light at all
    return MID_GREY / float(np.minimum(grey, np.quantile(grey, 0.95)).mean()) if grey.size else 1.0


def tone_map(exposed: np.ndarray) -> np.ndarray:
    """Return linear RGB, where 1 is nearly white, as sRGB bytes."""
    linear = np.maximum(exposed, 0)
    linear = np.minimum(linear, KNEE) + (1 - KNEE) * np.tanh(np.maximum(linear - KNEE, 0) / (1 - KNEE))
    return cv2.convertScaleAbs(srgb.encode(linear), None, 255)


def camera_response(radiance: np.ndarray, gain: float) -> np.ndarray:
    """Return linear radiance as a small camera's sRGB frame: blurred, with glare, exposed and tone-mapped."""
    height, width = radiance.shape[:2]
    small = cv2.resize(radiance, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
    halo = cv2.GaussianBlur(small, (0, 0), width / 600) + cv2.GaussianBlur(small, (0, 0), width / 120)
    soft = cv2.GaussianBlur(radiance, (3, 3), SOFTNESS)
    return tone_map(cv2.addWeighted(soft, gain * (1 - GLARE), cv2.resize(halo, (width, height)), gain * GLARE / 2, 0))
