import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from gateseg.core.errors import InputError
from gateseg.core.images import rescale_points, resize
from gateseg.io import images
from gateseg.io.images import find_images, load_image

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


@pytest.mark.parametrize(("name", "kind"), [("a.HEIC", "HEIF"), ("heic.jpg", "HEIF"), ("a.avif", "AVIF")])
def test_a_phones_picture_is_whole_and_upright(tmp_path, name, kind):
    """It is stored on its side and, as HEIC, in tiles."""
    pillow_heif.register_heif_opener()
    picture, exif = PICTURE.repeat(5, 0).repeat(5, 1), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture)).save(tmp_path / name, kind, exif=exif.tobytes(), quality=90, tile_size=64)
    assert kind == "AVIF" or b"grid" in (tmp_path / name).read_bytes()
    (path,) = find_images(tmp_path)
    assert np.abs(load_image(path).astype(int) - picture).mean() < 2
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="cannot be read"):
        load_image(path)


@pytest.mark.parametrize(("mode", "pixel"), [("RGB;16", (50, 10, 30)), ("I;16", (30,))])
def test_a_dark_10_bit_heic_stays_dark(tmp_path, mode, pixel):
    pixels = np.full((64, 64, len(pixel)), pixel, np.uint16) << 8
    pillow_heif.from_bytes(mode, (64, 64), pixels.tobytes()).save(tmp_path / "a.heic", quality=95)
    assert np.abs(load_image(tmp_path / "a.heic").astype(int) - pixel).max() <= 2


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "grey.pgm", "rgb.png", "rgb.tif", "rgb.ppm"])
def test_data_in_16_bits_is_scaled_to_its_range(tmp_path, name, bits):
    picture = PICTURE[..., [0, 0, 0]] if "grey" in name else PICTURE
    stored = picture[..., 0] if "grey" in name else picture[..., ::-1]
    cv2.imwrite(str(tmp_path / name), stored.astype(np.uint16) << bits - 8)
    assert (load_image(tmp_path / name) == picture).all()


def test_16_bit_colour_is_turned_by_exif(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    png = cv2.imencode(".png", np.rot90(PICTURE[..., ::-1]).astype(np.uint16) << 4)[1].tobytes()
    chunk = b"eXIf" + exif.tobytes()[6:]
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(png[:33] + chunk + png[33:])
    assert (load_image(tmp_path / "a.png") == PICTURE).all()


def test_a_dark_picture_whose_range_is_known_stays_dark(tmp_path):
    (tmp_path / "stated.pgm").write_bytes(b"P5 2 1 1023\n" + struct.pack(">2H", 80, 80))
    cv2.imwrite(str(tmp_path / "widened.png"), np.full((2, 2), 20 * 257, np.uint16))
    assert [load_image(path).max() for path in find_images(tmp_path)] == [20, 20]


def test_pictures_that_are_not_read_are_named(tmp_path, caplog):
    Image.fromarray(PICTURE).save(tmp_path / "a.DNG", "TIFF")  # as its thumbnail is
    for refused in find_images, lambda folder: load_image(folder / "a.DNG"):
        with pytest.raises(InputError, match=r"a\.DNG: camera raw pictures are not read"):
            refused(tmp_path)
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg")
    assert find_images(tmp_path) == [tmp_path / "a.jpg"] and "a.DNG" in caplog.text


def write_tiff(path, data, bits, channels=1, orientation=1, planes=1):
    """Write PICTURE's size as an uncompressed TIFF, with a strip for each plane."""
    strips = np.r_[8 + np.arange(planes) * len(data) // planes, [len(data) // planes] * planes].astype("<u4")
    tags = {256: 48, 257: 32, 258: bits, 262: 1 if channels == 1 else 2, 273: 8, 274: orientation, 277: channels}
    tags |= {278: 32, 279: len(data), 284: min(planes, 2)}
    if planes > 1:
        tags |= {273: 8 + len(data), 279: 8 + len(data) + 4 * planes}
    entries = (struct.pack("<HHII", tag, 4, planes if tag in (273, 279) else 1, value) for tag, value in tags.items())
    header = struct.pack("<2sHI", b"II", 42, 8 + len(data) + strips.nbytes)
    path.write_bytes(b"".join([header, data, strips.tobytes(), struct.pack("<H", len(tags)), *entries, bytes(4)]))
    return path


@pytest.mark.parametrize("bits", [8, 16])
def test_a_grey_tiff_that_is_stored_on_its_side(tmp_path, bits):
    grey = PICTURE[..., 0]
    path = write_tiff(tmp_path / "a.tif", (grey.astype(f"<u{bits // 8}") << bits - 8).tobytes(), bits, orientation=6)
    assert np.array_equal(load_image(path)[..., 0], np.rot90(grey, -1))


def test_a_dark_tiff_that_states_12_bits_stays_dark(tmp_path):
    dark = PICTURE[..., 1]
    packed = np.packbits(np.pad(np.unpackbits(dark.reshape(-1, 1), axis=1), ((0, 0), (0, 4))))
    assert np.array_equal(load_image(write_tiff(tmp_path / "a.tif", packed.tobytes(), 12))[..., 0], dark)


@pytest.mark.parametrize(("bits", "planes", "cause"), [(12, 1, "not of 8 or 16 bits"), (16, 3, "plane by plane")])
def test_colour_tiffs_that_would_be_misread_are_refused(tmp_path, bits, planes, cause):
    with pytest.raises(InputError, match=cause):
        load_image(write_tiff(tmp_path / "a.tif", bytes(PICTURE.size * bits // 8), bits, 3, planes=planes))
