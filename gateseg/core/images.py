"""The one image loader, and the one way that a frame is brought to a network's size."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from gateseg.core.errors import InputError, ignoring_warnings
from gateseg.core.files import atomic, find_files, require_file

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
MAX_PIXELS = 120_000_000
# Pillow goes by content, and would hand PostScript that is named .jpg to Ghostscript to run.
_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF"

Size = tuple[int, int]
"""Width and height."""


@contextmanager
def open_image(path: Path, at_least: int | None = None) -> Iterator[Image.Image]:
    """Yield an image upright, in its own mode. With `at_least`, a JPEG may be decoded smaller, faster."""
    too_large = InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")
    require_file(path)
    try:
        with ignoring_warnings(), Image.open(path, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if at_least:
                opened.draft("RGB", (at_least, at_least))
            ImageOps.exif_transpose(opened, in_place=True)
            yield opened
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        cause = "no known image format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path}: cannot be read as an image ({cause}). Save it again as JPEG or PNG.") from None


def load_image(path: Path, at_least: int | None = None) -> np.ndarray:
    """Return an image as upright RGB uint8, (H, W, 3). `at_least` is as for `open_image`."""
    with open_image(path, at_least) as image:
        if image.mode == "F":
            raise ValueError("its pixels are floating-point numbers, of no known scale")
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
            return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2RGB)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def find_images(folder: Path) -> list[Path]:
    """List the images in a folder tree, of which there must be some."""
    found = find_files(folder, IMAGE_SUFFIXES)
    if not found:
        raise InputError(f"{folder}: not a folder with images in it ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return found


def encode_image(image: np.ndarray, suffix: str = ".jpg", quality: int = 92) -> bytes:
    """Encode an RGB or one-channel image."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    # Full chroma: subsampling would wash the colour out of thin gates before augmentation gets to choose.
    jpeg = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(suffix, image, jpeg if suffix == ".jpg" else [])[1].tobytes()


def decode_image(encoded: bytes) -> np.ndarray:
    """Decode what `encode_image` made."""
    image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise InputError("a stored picture cannot be decoded")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


def save_image(path: Path, image: np.ndarray) -> None:
    """Write an RGB or one-channel image in the format of the path's suffix."""
    with atomic(path, durable=False) as partial:
        partial.write_bytes(encode_image(image, path.suffix))


def size_of(image: np.ndarray) -> Size:
    """Return an image's width and height."""
    return image.shape[1], image.shape[0]


def same_shape(size: Size, other: Size) -> bool:
    """Tell whether two sizes have the same aspect ratio, but for rounding."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= 0.01


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize by halving and then bilinearly, which keeps thin lines at a fraction of the cost of area averaging."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if size_of(image) == tuple(size) else cv2.resize(image, size)


def rescale_points(points: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """Carry pixel coordinates, (..., 2), through a resize. Pixel centres are whole numbers."""
    return (points + 0.5) * (np.array(new) / np.array(old)) - 0.5


def to_bytes(mask: np.ndarray) -> np.ndarray:
    """Return a mask of 0 to 1 as uint8."""
    return cv2.convertScaleAbs(mask, alpha=255)
