"""Read still images with Pillow."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from fera_dist.errors import MediaError
from fera_dist.media.errors import create_truncation_error
from fera_dist.media.jpeg import decode_unterminated_jpeg
from fera_dist.media.validation import MAX_IMAGE_PIXELS, validate_file, validate_frame_size

# An allowlist, because some of Pillow's other plugins start external programs.
_ALLOWED_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_UPRIGHT_EXIF_ORIENTATION = 1
_TRANSPOSED_EXIF_ORIENTATIONS = (5, 6, 7, 8)
_TRANSFORM_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The exceptions that Pillow's plugins raise for corrupt data.
_CORRUPT_DATA_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    LookupError,
    TypeError,
    RuntimeError,
    OverflowError,
    struct.error,
    UserWarning,
)


def is_animation(path: Path) -> bool:
    """Return whether `path` is a GIF or PNG with several frames, which is read as a video."""
    with _open_image(path) as image:
        return image.format in ("GIF", "PNG") and getattr(image, "is_animated", False)


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the upright (width, height) of the image at `path`, reading only its header."""
    with _open_image(path) as image:
        _validate_still_image(path, image)
        width, height = image.size
        if _get_exif_orientation(image) in _TRANSPOSED_EXIF_ORIENTATIONS:
            return height, width
        return width, height


def read_image(path: Path) -> np.ndarray:
    """Return the image at `path` as upright (H, W, 3) uint8 RGB, composited over white."""
    with _open_image(path) as image:
        _validate_still_image(path, image)
        transform = _TRANSFORM_BY_EXIF_ORIENTATION.get(_get_exif_orientation(image))
        rgb_image = _convert_to_rgb(_load_pixels(path, image))
        if transform is not None:
            rgb_image = rgb_image.transpose(transform)
        return np.array(rgb_image)


def _load_pixels(path: Path, image: Image.Image) -> Image.Image:
    """Return `image`, opened from `path`, decoded. A JPEG may lack only its end-of-image marker."""
    try:
        image.load()
    except OSError as error:
        if image.format not in ("JPEG", "MPO") or "truncated" not in str(error):
            raise
        complete_image = decode_unterminated_jpeg(path.read_bytes())
        if complete_image is None:
            raise
        return complete_image
    return image


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Yield the undecoded image at `path`, and convert Pillow's exceptions to `MediaError`."""
    validate_file(path)
    try:
        with Image.open(path, formats=_ALLOWED_FORMATS) as image:
            validate_frame_size(path, image.width, image.height, MAX_IMAGE_PIXELS)
            yield image
    except MediaError:
        raise
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise MediaError(
            f"{path} is past the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except UnidentifiedImageError:
        raise MediaError(
            f"{path} is not an image in a known format, or its header is truncated or corrupt. "
            "Save it again as JPEG or PNG."
        ) from None
    except _CORRUPT_DATA_ERRORS as error:
        if "truncated" in str(error).lower():
            raise create_truncation_error(path, "part of the image is missing") from None
        raise MediaError(
            f"{path} is corrupt or truncated: the image does not decode ({error}). "
            "Use an intact copy."
        ) from None


def _validate_still_image(path: Path, image: Image.Image) -> None:
    """Raise `MediaError` for `path` if `image` has several frames or floating-point pixels."""
    # The additional frames of a camera's JPEG (MPO) are previews and depth maps.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise MediaError(
            f"{path} is an animation or has several pages. Convert it to MP4, or to a directory "
            "of numbered images."
        )
    if image.mode == "F":
        raise MediaError(
            f"{path} has floating-point pixels, whose range is unknown. Save it with 8 or 16 bits."
        )


def _get_exif_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that has yet to be applied to `image`."""
    if image.format == "TIFF":  # Pillow applies a TIFF's orientation itself
        return _UPRIGHT_EXIF_ORIENTATION
    try:
        # The PNG plugin's override of getexif() would decode the whole image.
        exif = Image.Image.getexif(image)
        return exif.get(ExifTags.Base.Orientation, _UPRIGHT_EXIF_ORIENTATION)
    except _CORRUPT_DATA_ERRORS:  # viewers display an image with corrupt EXIF data as it is stored
        return _UPRIGHT_EXIF_ORIENTATION


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return `image` as 8-bit RGB, composited over white."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greyscale at 255
        grey_levels = np.asarray(image)
        if grey_levels.min() < 0 or grey_levels.max() > 0xFFFF:
            raise ValueError("its grey levels lie outside 0 to 65,535")
        image = Image.fromarray((grey_levels >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
