"""Finding, reading and writing image files."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from gateseg.core.errors import InputError, ignoring_warnings
from gateseg.core.files import atomic, find_files, require_file
from gateseg.core.images import MAX_PIXELS
from gateseg.core.progress import log
from gateseg.io.bit_depth import FULL_BITS, bits_used, to_eight_bits

_16_BIT_SUFFIXES = frozenset({".png", ".tif", ".tiff", ".ppm", ".pgm", ".pnm"})  # formats that can hold them
IMAGE_SUFFIXES = _16_BIT_SUFFIXES | {
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".bmp",
    ".webp",
    ".heic",
    ".heif",
    ".hif",
    ".avif",
}
# Many raw files are TIFF by content, and would be read as their thumbnail.
_RAW_SUFFIXES = frozenset({".dng", ".gpr", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"})
UNREAD_SUFFIXES = _RAW_SUFFIXES | {".jxl", ".jp2", ".j2k", ".jxr", ".exr", ".hdr", ".pfm", ".psd", ".tga", ".qoi"}
PICTURE_SUFFIXES = IMAGE_SUFFIXES | UNREAD_SUFFIXES | {".gif"}  # a GIF is read only by itself, as a video
# Pillow goes by content, and would hand PostScript that is named .jpg to Ghostscript to run.
_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "AVIF", "HEIF"


def unread_kind(path: Path) -> str:
    """Say that a picture is of a kind that is not read."""
    kind = "camera raw" if path.suffix.lower() in _RAW_SUFFIXES else path.suffix[1:].upper()
    return f"{path}: {kind} pictures are not read. Save it as JPEG or PNG."


def _heif_is_cut_off(path: Path) -> bool:
    """Tell whether the box of picture data runs past the file's end. libheif would leave the lost tiles black."""
    end, total = 0, path.stat().st_size
    with path.open("rb") as file:
        while end < total:
            file.seek(end)
            size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16))
            end += max(8, long_size if size == 1 else size or total - end)
            if kind == b"mdat":
                return end > total
    return False


def _why_unidentified(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(4) in (b"II*\0", b"MM\0*"):
            return "a TIFF that is damaged, or whose pixels are not of 8 or 16 bits a channel"
    return "no known image format"


@contextmanager
def _open_header(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Yield an image that is not yet decoded."""
    import pillow_heif.HeifImagePlugin  # noqa: F401  (not at the top: video and flight need no HEIF)

    too_large = InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")
    if require_file(path).suffix.lower() in UNREAD_SUFFIXES:
        raise InputError(unread_kind(path))
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is stored on its side.
        with ignoring_warnings(), path.open("rb") as file, Image.open(file, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if opened.format == "HEIF" and _heif_is_cut_off(path):
                raise ValueError("it is cut off")
            yield opened
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        cause = _why_unidentified(path) if isinstance(error, Image.UnidentifiedImageError) else str(error).strip()
        raise InputError(f"{path}: cannot be read as an image ({cause}). Save it again as JPEG or PNG.") from None


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Yield an image upright, in its own mode."""
    with _open_header(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def _tiff_bits(image: ImageFile.ImageFile) -> int:
    return int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)))


def _pixels_16_bit(path: Path, image: ImageFile.ImageFile) -> np.ndarray | None:
    """Return the upright grey or RGB of an image that is stored in 16 bits of no stated range, or else None."""
    if image.format == "TIFF":
        deep = image.mode != "F" and _tiff_bits(image) >= FULL_BITS
    else:
        layout = image.tile[0].args if image.format in ("PNG", "PPM") else None
        deep = layout in ("I;16B", "LA;16B", "RGB;16B", "RGBA;16B", ("RGB", 2**FULL_BITS - 1))
    if not deep:
        return None
    if image.mode.startswith("I"):
        return np.asarray(ImageOps.exif_transpose(image))
    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
        raise ValueError("its 16-bit colours are stored plane by plane")  # which OpenCV takes to be interleaved
    # Pillow keeps only the high byte of colour.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError("it is damaged or cut off")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def load_image(path: Path, at_least: int | None = None, bits: int | None = None) -> np.ndarray:
    """Return an image as upright RGB uint8, (H, W, 3).

    With `at_least`, a JPEG may be decoded smaller, faster. `bits`, from `folder_bits`, is the range of 16-bit data.
    """
    with _open_header(path) as image:
        if image.mode == "F":
            raise ValueError("its pixels are floating-point numbers, of no known scale")
        if (deep := _pixels_16_bit(path, image)) is not None:
            pixels = to_eight_bits(deep, bits)
        else:
            if at_least and image.format in ("JPEG", "MPO"):
                image.draft("RGB", (at_least, at_least))
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # its file states a range. Pillow scales all but TIFF's to 16 bits
                pixels = to_eight_bits(np.asarray(image), _tiff_bits(image) if image.format == "TIFF" else FULL_BITS)
            else:
                pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def folder_bits(paths: Iterable[Path]) -> dict[Path, int]:
    """Return how many bits are in use in each folder that has 16-bit images, so that its frames are scaled alike."""
    bits: dict[Path, int] = {}
    for path in paths:
        if path.suffix.lower() in _16_BIT_SUFFIXES and (so_far := bits.get(path.parent, 0)) < FULL_BITS:
            with suppress(InputError), _open_header(path) as image:  # a bad one is named when it is loaded
                if (pixels := _pixels_16_bit(path, image)) is not None:
                    bits[path.parent] = max(so_far, bits_used(pixels))
    return bits


def find_pictures(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the images in a folder tree, and a message for each picture of a kind that is not read."""
    found = find_files(folder, PICTURE_SUFFIXES)
    images = [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]
    return images, [unread_kind(path) for path in found if path.suffix.lower() not in IMAGE_SUFFIXES]


def find_images(folder: Path, skipped: list[str] | None = None) -> list[Path]:
    """List the images in a folder tree, of which there must be some. Other pictures go to `skipped`, or the log."""
    found, unread = find_pictures(folder)
    if not found:
        kinds = ", ".join(sorted(IMAGE_SUFFIXES))
        raise InputError(unread[0] if unread else f"{folder}: not a folder with images in it ({kinds}).")
    if skipped is None:
        warn_skipped(unread)
    else:
        skipped += unread
    return found


def warn_skipped(skipped: list[str]) -> None:
    """Name the first of the inputs that could not be read."""
    if skipped:
        log.warning("Skipped %d that could not be read:\n%s", len(skipped), "\n".join(skipped[:20]))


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
