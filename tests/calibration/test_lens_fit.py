import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gateseg.calibration.lens_fit import View, fit_lens
from gateseg.geometry.camera import Camera

BOARD = np.indices((9, 6), float).reshape(2, -1).T
LENSES = {
    "fpv": Camera.load("fpv"),
    "fisheye": Camera("double-sphere", 1280, 720, 330, 331, 630, 371, xi=-0.17, alpha=0.59),
    "positive xi": Camera("double-sphere", 1280, 720, 700, 700, 650, 350, xi=0.6, alpha=0.7),
    "pinhole": Camera("pinhole", 1280, 720, 1100, 1100, 645, 352),
    "equidistant": Camera("equidistant", 1280, 720, 480, 480, 645, 352),
}
GRID = np.stack(np.meshgrid(np.linspace(0, 1279, 17), np.linspace(0, 719, 9)), -1).reshape(-1, 2)


def views_of(camera, count, noise, seed=0):
    rng, views = np.random.default_rng(seed), []
    while len(views) < count:
        ray = camera.unproject(rng.uniform(0, camera.size))[0][0]
        turn = Rotation.align_vectors(ray, [0, 0, 1])[0] * Rotation.from_rotvec(rng.uniform(-0.7, 0.7, 3))
        points = turn.apply(np.insert(BOARD - [4, 2.5], 2, 0, axis=1)) + ray * 0.018 / camera.pixel_angle
        pixels = camera.project(points)[0]
        seen = ((pixels >= 0) & (pixels < camera.size)).all(1)
        if seen.sum() >= 20:
            views.append(View(BOARD[seen], pixels[seen] + rng.normal(0, noise, (seen.sum(), 2))))
    return views


def misses(fit, camera):
    return np.linalg.norm(fit.camera.project(camera.unproject(GRID)[0])[0] - GRID, axis=1)


@pytest.mark.parametrize("name", LENSES)
def test_it_finds_lenses_from_a_pinhole_to_a_fisheye(name):
    fit = fit_lens(views_of(LENSES[name], 40, noise=0.02), (1280, 720))
    assert misses(fit, LENSES[name]).max() < 0.3
    assert fit.rms == pytest.approx(0.02 * 2**0.5, rel=0.2)


def test_a_view_with_misnumbered_corners_is_left_out():
    views = views_of(LENSES["fpv"], 30, noise=0.05)
    for index in 0, 7, 8:
        views[index] = View(views[index].board, np.roll(views[index].pixels, 1, axis=0))
    fit = fit_lens(views, (1280, 720))
    assert len(fit.views) == 27
    assert misses(fit, LENSES["fpv"]).max() < 0.5


def test_the_uncertainty_is_the_size_of_the_real_error():
    fits = [fit_lens(views_of(LENSES["fpv"], 12, noise=0.3, seed=seed), (1280, 720)) for seed in range(8)]
    ratios = np.array([misses(fit, LENSES["fpv"]) / fit.uncertainty(GRID) for fit in fits])
    assert 0.6 < np.sqrt(np.mean(ratios**2)) < 1.6
