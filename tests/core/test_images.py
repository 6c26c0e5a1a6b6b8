import cv2
import numpy as np
import pytest

from gateseg.core.images import resize


@pytest.mark.parametrize("shape", [(720, 1280, 3), (720, 1280), (722, 1281, 3), (721, 1280, 3)])
def test_halving_in_bands_gives_what_halving_at_once_does(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    expected = cv2.resize(cv2.resize(image, (640, shape[0] // 2)), (256, 256))
    assert cv2.absdiff(resize(image, (256, 256)), expected).max() <= 1


def test_a_reversed_view_of_bgr_is_rgb():
    bgr = np.random.default_rng(0).integers(0, 256, (90, 160, 3), np.uint8)
    assert np.array_equal(resize(bgr[..., ::-1], (32, 32)), resize(bgr[..., ::-1].copy(), (32, 32)))
