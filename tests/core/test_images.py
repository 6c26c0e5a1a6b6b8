import numpy as np
import pytest
from PIL import Image

from gateseg.core import images
from gateseg.core.errors import InputError
from gateseg.core.images import find_images, load_image, rescale_points, resize

PICTURE = np.zeros((32, 48, 3), np.uint8)
PICTURE[:16, :24] = (200, 40, 90)


@pytest.mark.parametrize(
    ("mode", "name", "kind"),
    [
        ("RGB", "a.png", "PNG"),
        ("RGBA", "a.png", "PNG"),
        ("CMYK", "a.jpg", "JPEG"),
        ("RGB", "a.JPEG", "PNG"),
        ("P", "a.bmp", "BMP"),
    ],
)
def test_every_mode_loads_as_the_same_rgb(tmp_path, mode, name, kind):
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, kind, quality=100)
    assert np.abs(load_image(tmp_path / name).astype(int) - PICTURE).max() <= 3


@pytest.mark.parametrize("grey", [np.full((4, 4), 100, np.uint8), np.full((4, 4), 100 * 257, np.uint16)])
def test_grey_is_scaled_to_eight_bits(tmp_path, grey):
    Image.fromarray(grey).save(tmp_path / "a.png")
    assert load_image(tmp_path / "a.png").tolist() == np.full((4, 4, 3), 100).tolist()


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "a.png", exif=exif)
    assert (load_image(tmp_path / "a.png") == PICTURE).all()


def test_a_truncated_image_is_named(tmp_path):
    path = tmp_path / "cut.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match=r"cut\.jpg: cannot be read"):
        load_image(path)


@pytest.mark.parametrize(("mode", "kind", "cause"), [("RGB", "EPS", "no known image"), ("F", "TIFF", "floating-point")])
def test_postscript_is_never_run_and_floats_are_not_guessed_at(tmp_path, mode, kind, cause):
    Image.new(mode, (4, 4)).save(tmp_path / "a.jpg", kind)
    with pytest.raises(InputError, match=cause):
        load_image(tmp_path / "a.jpg")


def test_an_image_past_the_limit_is_refused(tmp_path, monkeypatch):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        load_image(tmp_path / "a.png")


def test_a_tree_is_listed_in_counting_order_without_hidden_files(tmp_path):
    for name in "n1/img_10.JPEG", "n1/img_2.jpg", "n1/._img_2.jpg", "n1/notes.txt", ".cache/a.jpg":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "n1/loop").symlink_to(tmp_path)
    assert [path.name for path in find_images(tmp_path)] == ["img_2.jpg", "img_10.JPEG"]


def test_points_follow_a_resize():
    y, x = np.mgrid[:720, :1280]
    blob = np.exp(-((x - 403.0) ** 2 + (y - 211.0) ** 2) / 400).astype(np.float32)
    small = resize(blob, (256, 256))
    centre = [np.average(np.arange(256), weights=small.sum(axis)) for axis in (0, 1)]
    assert centre == pytest.approx(rescale_points(np.array([403, 211]), (1280, 720), (256, 256)), abs=0.02)
