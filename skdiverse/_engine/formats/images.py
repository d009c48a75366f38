"""Read any image file as the upright RGB picture that a viewer would show."""

from __future__ import annotations

import io
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike

if TYPE_CHECKING:
    from PIL.Image import Image

# Raster formats only: Pillow would hand a PostScript file named *.jpg to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "JPEG2000", "AVIF")
_TURNS = {  # what undoes each EXIF orientation
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_QUARTER_TURNS = (5, 6, 7, 8)  # these swap width and height


class UnreadableImageError(OSError):
    """A file that cannot be decoded as an image; `reason` says why."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"Cannot read the image {name}: {reason}")
        self.reason = reason


def load_image(source: PathLike | IO[bytes], *, min_side: int | None = None) -> Image:
    """Decode an image file to upright 8-bit RGB.

    EXIF rotation is applied, 16-bit and floating-point values are scaled rather than clipped,
    and transparent areas become white. An animation gives its first frame.

    Parameters
    ----------
    source : path or binary file
        The image.
    min_side : int, optional
        Allow a JPEG to be decoded at 1/2, 1/4 or 1/8 of its size, which is several times
        faster, as long as both sides keep this many pixels.

    Returns
    -------
    PIL.Image.Image
        Its ``info["full_size"]`` is the upright (width, height) before any reduction.

    Raises
    ------
    OSError
        If the file is missing, damaged or no image.

    Examples
    --------
    >>> import io
    >>> from PIL import Image
    >>> file = io.BytesIO()
    >>> Image.new("LA", (4, 3)).save(file, "PNG")
    >>> load_image(file).getpixel((0, 0))
    (255, 255, 255)
    """
    pillow = require("PIL.Image", extra="images")
    try:
        with pillow.open(source, formats=_FORMATS) as image:
            stored_size = image.size
            if min_side is not None:
                image.draft("RGB", (min_side, min_side))
            full_size = stored_size[::-1] if _orientation(image) in _QUARTER_TURNS else stored_size
            picture = as_rgb(upright(image)).copy()  # a plain image, which outlives its file
    except pillow.UnidentifiedImageError:
        raise UnreadableImageError(source, "no image, or of a kind that is not read") from None
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly any type on a damaged file
        raise UnreadableImageError(source, str(error) or type(error).__name__) from error
    picture.info = {"full_size": full_size}
    return picture


def _orientation(image: Image) -> Any:
    from PIL.ExifTags import Base

    image.load()  # a TIFF is turned as it loads, and its orientation is then gone
    return image.getexif().get(Base.Orientation)


def upright(image: Image) -> Image:
    """Apply the EXIF rotation.

    Pillow's ``exif_transpose`` also writes every tag anew, and fails on one of an unusual type.
    """
    from PIL.Image import Transpose

    turn = _TURNS.get(_orientation(image))
    return image if turn is None else image.transpose(Transpose[turn])


def as_rgb(image: Image) -> Image:
    """Convert a picture of any mode to 8-bit RGB on a white background."""
    import PIL.Image

    if image.mode.startswith(("I", "F")):
        values, transparent = np.asarray(image), image.info.get("transparency")
        grey = _as_bytes(values)
        if transparent is not None:
            grey[values == transparent] = 255
        image = PIL.Image.fromarray(grey)
    if image.has_transparency_data:
        white = PIL.Image.new("RGBA", image.size, "white")
        image = PIL.Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """Scale deep grey values to 0..255, by the smallest usual range that holds them.

    Cameras put 10, 12 or 14 bits in a 16-bit file; over the full range these would be black.
    """
    ranges = [1] * (values.dtype.kind == "f") + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    top = values.max()
    white = next((limit for limit in ranges if top <= limit), top)
    return np.rint(values * (255 / white)).astype(np.uint8)


def thumbnail(path: PathLike, size: int) -> bytes:
    """Return the image as a JPEG whose longer side is at most `size` pixels."""
    return as_jpeg(load_image(path, min_side=size), size)


def as_jpeg(image: Image, size: int) -> bytes:
    """Shrink an RGB picture, in place, to at most `size` pixels a side, and encode it."""
    image.thumbnail((size, size))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88)
    return file.getvalue()


def image_root(pool: Any) -> Path:
    """Return the folder that the relative paths in a pool's metadata start from."""
    return Path(pool.attrs.get("image_root", ".")).absolute()
