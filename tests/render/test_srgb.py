import numpy as np
import pytest

from gateseg.render import srgb

LINEAR = np.linspace(0, 1, 501)


def test_encoding_gives_the_standards_values():
    assert srgb.encode(np.array([0, 0.001, 0.18, 0.5, 1])) == pytest.approx([0, 0.01292, 0.46136, 0.73536, 1], abs=1e-5)


def test_the_approximations_follow_the_curve():
    assert [srgb.decode(value) for value in srgb.encode(LINEAR)] == pytest.approx(LINEAR, abs=0.002)
    assert srgb.encode(LINEAR) ** srgb.GAMMA == pytest.approx(LINEAR, abs=0.009)


@pytest.mark.parametrize("radiance", [0.2, 1, 80])
def test_a_lamps_value_decodes_to_its_radiance(radiance):
    assert srgb.decode(srgb.invert_decode(radiance)) == pytest.approx(radiance, rel=0.002)
