import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.data.images import read_image

ORIENTATION = 0x0112


def square(inside, outside, kind=np.uint8):
    pixels = np.full((12, 16, *np.shape(outside)), outside, kind)
    pixels[4:8, 4:8] = inside
    return pixels


def contrast(path):
    image = read_image(path)
    assert image.mode == "RGB"
    grey = np.asarray(image.convert("L"), int)
    return grey[5, 5] - grey[10, 10]


def write_deep_png(path, pixels):
    """Pillow cannot write colours of 16 bits."""
    height, width, bands = pixels.shape
    header = struct.pack(">IIBB3x", width, height, 16, {2: 4, 3: 2, 4: 6}[bands])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = b"IHDR" + header, b"IDAT" + rows, b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def write_tiff(path, pixels, order="<", deflate=False, premultiplied=False, planes=False):
    height, width, bands = pixels.shape
    content = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
    content = zlib.compress(content) if deflate else content
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: bands}
    tags |= {279: len(content), 284: 1 + planes} | ({338: 2 - premultiplied} if bands == 4 else {})
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(content))
    path.write_bytes(head + content + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))
    return path


@pytest.mark.parametrize(
    ("mode", "value", "suffix"),
    [("L", 128, "jpg"), ("LA", (128, 255), "png"), ("I;16", 128 << 8, "png"), ("CMYK", (127, 127, 127, 0), "jpg")],
)
def test_grey_of_any_kind_reads_as_the_same_rgb(tmp_path, mode, value, suffix):
    Image.new(mode, (8, 8), value).save(tmp_path / f"grey.{suffix}")
    assert read_image(tmp_path / f"grey.{suffix}").getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize(
    ("inside", "outside", "kind", "suffix"),
    [
        (30200, 30000, "<u2", "png"),
        (30200, 30000, ">u2", "tif"),
        (30200, 30000, "<u2", "pgm"),
        (200, 10, "<u2", "png"),
        (-70000, -70200, "i4", "tif"),
        (2**31 - 1, -(2**31), "i4", "tif"),
        (21.5, 21.25, "f4", "tif"),
        (0.5, np.nan, "f4", "tif"),
    ],
)
def test_a_deep_image_keeps_its_object_whatever_range_it_uses(tmp_path, inside, outside, kind, suffix):
    Image.fromarray(square(inside, outside, kind)).save(path := tmp_path / f"a.{suffix}")
    assert abs(contrast(path)) == 255


@pytest.mark.parametrize(("kind", "odd"), [("u2", [0, 65535, 50000]), ("f4", [-9999, np.inf, np.nan])])
def test_dead_and_hot_pixels_do_not_flatten_the_rest(tmp_path, kind, odd):
    pixels = square(30200, 30000, kind) + (np.arange(16) % 5).astype(kind)
    pixels[:3] = np.array(odd)[:, np.newaxis]
    Image.fromarray(pixels).save(path := tmp_path / "a.tif")
    assert contrast(path) > 48


def test_eight_bits_that_were_saved_as_sixteen_read_as_they_were(tmp_path):
    colours = np.random.default_rng(0).integers(40, 90, (12, 16, 3), np.uint16)
    np.testing.assert_array_equal(read_image(write_deep_png(tmp_path / "a.png", colours * 257)), colours)


@pytest.mark.parametrize(
    ("write", "bands"),
    [
        *((write_deep_png, bands) for bands in (2, 3, 4)),
        (write_tiff, 3),
        (lambda *given: write_tiff(*given, order=">"), 4),
        (lambda *given: write_tiff(*given, order=">", deflate=True), 3),
        (lambda *given: write_tiff(*given, premultiplied=True), 4),
    ],
)
def test_colours_of_sixteen_bits_are_read_with_both_bytes(tmp_path, write, bands):
    pixels = square([30100] * bands, [30000] * bands, np.uint16)
    pixels[0, 0] = 30210  # A larger value with a smaller lower byte.
    if bands != 3:
        pixels[..., -1] = 65535
    assert 120 < contrast(write(tmp_path / "a", pixels)) < 130


def test_deep_colours_that_would_be_misread_are_refused(tmp_path):
    pixels = square([30100] * 3, [30000] * 3, np.uint16)
    (tmp_path / "a.ppm").write_bytes(b"P6 16 12 65535\n" + pixels.astype(">u2").tobytes())
    for path in (tmp_path / "a.ppm", write_tiff(tmp_path / "a.tif", pixels, planes=True)):
        with pytest.raises(TrainerError, match="save it as PNG"):
            read_image(path)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 65535), min_size=2, max_size=100, unique=True).map(sorted))
def test_levels_keep_their_order_and_stay_apart(tmp_path_factory, levels):
    Image.fromarray(np.array([levels], np.uint16)).save(path := tmp_path_factory.getbasetemp() / "levels.png")
    assert (np.diff(np.asarray(read_image(path), int)[0, :, 0]) > 0).all()


@pytest.mark.parametrize("grey", [0, 128, 255])
@pytest.mark.parametrize("form", ["RGBA.png", "LA.png", "RGBA.webp", "P.png", "P.gif", "premultiplied", "deep"])
def test_an_object_of_any_grey_shows_on_a_transparent_ground(tmp_path, form, grey):
    path, pixels = tmp_path / form, square([grey] * 3 + [255], [grey] * 3 + [0])
    if form == "deep":
        write_deep_png(path, pixels * np.uint16(257))
    elif form == "premultiplied":
        write_tiff(path, square([grey] * 3 + [255], [0] * 4), premultiplied=True)
    elif path.stem == "P":
        image = Image.frombytes("P", (16, 12), square(1, 0).tobytes())
        image.putpalette([grey] * 6)
        image.save(path, transparency=0, optimize=False)
    else:
        Image.fromarray(pixels).convert(path.stem).save(path, lossless=True)
    assert abs(contrast(path)) >= 127
    assert read_image(path).getpixel((5, 5)) == (grey,) * 3


@pytest.mark.parametrize(("inside", "outside", "kind"), [(1, 0, "u1"), ((1, 1, 1), (0, 0, 0), "u1"), (1, 0, "u2")])
def test_a_colour_that_is_marked_as_transparent_is_ground(tmp_path, inside, outside, kind):
    Image.fromarray(square(inside, outside, kind)).save(path := tmp_path / "a.png", transparency=outside)
    assert contrast(path) < -250


def test_black_and_white_objects_show_together(tmp_path):
    pixels = square((0, 255), (0, 0))
    pixels[:, 12:] = 255
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    assert -192 < contrast(path) < -64


def test_an_alpha_channel_that_was_left_empty_hides_nothing(tmp_path):
    Image.fromarray(square((200, 0), (50, 0))).save(path := tmp_path / "a.png")
    assert contrast(path) == 150


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_a_photo_is_turned_as_its_annotations_saw_it(tmp_path, kind):
    exif, path = Image.Exif(), tmp_path / "photo.png"
    exif[ORIENTATION] = 6
    Image.fromarray(np.array([[0, 255]], kind)).save(path, exif=exif)
    assert np.asarray(read_image(path))[..., 0].tolist() == [[0], [255]]
    assert np.asarray(read_image(path, (1, 2)))[..., 0].tolist() == [[0], [255]]
    assert np.asarray(read_image(path, (2, 1)))[..., 0].tolist() == [[0, 255]]
