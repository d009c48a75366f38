import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from skdiverse._engine.formats.images import load_image, thumbnail
from tests.curation.pools import blotches

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
RAMP = np.arange(256).reshape(16, 16)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return io.BytesIO(file.getvalue())


def difference(image, expected):
    return np.abs(np.asarray(image, float) - np.asarray(expected, float)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_rotation_is_applied(kind, orientation):
    upright, exif = blotches(0), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(upright)))
    image = load_image(saved(stored, kind, exif=exif))
    assert image.size == image.info["full_size"] == upright.size
    assert difference(image, upright) < 6


def test_a_reduced_jpeg_keeps_enough_pixels_and_tells_its_full_size():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = load_image(saved(blotches(0, (800, 600)), "JPEG", exif=exif), min_side=100)
    assert (image.size, image.info["full_size"]) == ((150, 200), (600, 800))


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF")])
def test_colour_modes(mode, kind):
    picture = blotches(1)
    stored = picture.quantize() if mode == "P" else picture.convert(mode)
    assert difference(load_image(saved(stored, kind), min_side=40), picture) < 6


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RAMP.astype(np.uint8), "PNG"),
        ((RAMP * 257).astype(np.uint16), "PNG"),
        ((RAMP * 257).astype(">u2"), "TIFF"),
        ((RAMP * 257).astype(np.uint16), "PPM"),
        (np.rint(RAMP * 4095 / 255).astype(np.uint16), "TIFF"),
        ((RAMP / 255).astype(np.float32), "TIFF"),
    ],
)
def test_grey_of_any_depth_is_scaled_not_clipped(values, kind):
    image = load_image(saved(Image.fromarray(values), kind))
    np.testing.assert_array_equal(image, np.dstack([RAMP] * 3))


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (Image.new("RGBA", (2, 2), (200, 0, 0, 0)), {}),
        (Image.new("LA", (2, 2), (9, 0)), {}),
        (Image.new("P", (2, 2), 0), {"transparency": 0}),
        (Image.new("RGB", (2, 2), (1, 2, 3)), {"transparency": (1, 2, 3)}),
        (Image.new("I;16", (2, 2), 0), {"transparency": 0}),
    ],
)
def test_transparent_areas_are_white(image, options):
    assert load_image(saved(image, "PNG", **options)).getpixel((0, 0)) == (255, 255, 255)


def test_damaged_exif_does_not_lose_the_picture():
    file = saved(blotches(0), "JPEG", exif=b"Exif\0\0not a TIFF header")
    assert difference(load_image(file), blotches(0)) < 6


@pytest.mark.parametrize("odd_tag", [(282, 2, 3, b"72"), (296, 2, 2, b"2"), (296, 4, 1, b"\0\0\1")])
def test_a_tag_of_an_unusual_type_does_not_lose_a_turned_picture(odd_tag):
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in [(274, 3, 1, b"\6"), odd_tag])
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    stored = Image.fromarray(STORED[6](np.asarray(blotches(0))))
    assert difference(load_image(saved(stored, "JPEG", exif=exif)), blotches(0)) < 6


@pytest.mark.parametrize("fault", ["empty", "text", "truncated", "postscript", "missing"])
def test_an_unreadable_file_is_an_oserror_with_its_name(tmp_path, fault):
    whole = saved(blotches(0, (200, 200)), "JPEG").getvalue()
    contents = {"empty": b"", "text": b"<html>", "truncated": whole[: len(whole) // 2]}
    contents["postscript"] = saved(blotches(0), "EPS").getvalue()
    if fault != "missing":
        (tmp_path / "bad.jpg").write_bytes(contents[fault])
    with pytest.raises(OSError, match=r"bad\.jpg"):
        load_image(tmp_path / "bad.jpg")


def test_thumbnail_fits_its_size(tmp_path):
    blotches(0, (1200, 400)).save(tmp_path / "wide.jpg")
    assert Image.open(io.BytesIO(thumbnail(tmp_path / "wide.jpg", 150))).size == (150, 50)
