import shutil

import numpy as np
import pytest

from gateseg.data.store import Dataset
from gateseg.io.images import save_image
from gateseg.io.video.files import video_writer


@pytest.fixture
def page():
    """A page in a real browser."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()


@pytest.fixture(scope="session")
def footage(built, tmp_path_factory):
    """Frames with one large, whole gate each: `labelled/` with a corner table, and the same as `flight.mp4`."""
    folder, rows = tmp_path_factory.mktemp("footage"), []
    samples = [s for s in Dataset(built.dataset) if s.labels.visible.shape == (1, 4) and s.labels.visible.all()]
    samples = [sample for sample in samples if np.ptp(sample.labels.corners[0, :, 0]) > 16][:12]
    with video_writer(folder / "flight.mp4", 25) as write:
        for number, sample in enumerate(samples):
            name = f"<b>frame & {number}.png"
            save_image(folder / "labelled/images" / name, sample.image)
            rows.append(",".join([name, *map(str, sample.labels.corners.ravel())]))
            write(sample.image)
    (folder / "labelled/corners.csv").write_text("\n".join(rows))
    return folder
