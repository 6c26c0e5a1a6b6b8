import numpy as np
import pytest
from PIL import Image

from gateseg.data.store import Dataset
from gateseg.io.images import decode_image, load_image
from gateseg.io.original_jpeg import original_jpeg

NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8))


@pytest.mark.parametrize("progressive", [False, True])
def test_the_pixels_are_kept_and_the_metadata_is_not(tmp_path, progressive):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[0x013B] = "secret"
    NOISE.save(path, exif=exif, comment="secret", progressive=progressive)
    path.write_bytes(path.read_bytes() + b"secret")
    kept = original_jpeg(path, load_image(path))
    assert b"secret" not in kept and (decode_image(kept) == load_image(path)).all()


@pytest.mark.parametrize("name", ["turned.jpg", "a.png"])
def test_a_file_that_would_decode_otherwise_is_not_kept(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 3
    NOISE.save(tmp_path / name, exif=exif)
    assert original_jpeg(tmp_path / name, load_image(tmp_path / name)) is None


def test_an_import_keeps_a_jpegs_pixels(tmp_path, cli):
    NOISE.save(tmp_path / "a.jpg")
    cli("data", "import", tmp_path / "a.jpg", "--out", tmp_path / "out")
    assert (Dataset(tmp_path / "out")[0].image == load_image(tmp_path / "a.jpg")).all()
