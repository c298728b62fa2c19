"""Image files of any kind, as 8-bit RGB that still shows all that they hold."""

import logging
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from paddlecrew_trainer.errors import TrainerError

# Pillow's names for how colours of 16 bits are stored: the bands, and the byte order.
_DEEP_COLOUR = re.compile(r"(LA|RGB[AaX]?);16([BLN])")
_WIDENED = 257
"""What an 8-bit value is multiplied by when it is saved with 16."""
_told: set[str] = set()

log = logging.getLogger(__name__)


def read_image(path: Path, annotated_size: tuple[int, int] | None = None) -> Image.Image:
    """Upright as a viewer shows it, unless the annotated size says that the boxes were drawn on the stored pixels."""
    try:
        image = _flattened(_eight_bits(path, annotated_size), path)
    except FileNotFoundError:
        raise TrainerError("DataNotFound", f"the image {path} does not exist") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise TrainerError(
            "BadData", f"cannot read the image {path} ({error}); copy it again or leave it out"
        ) from None
    if annotated_size not in (None, image.size):
        raise TrainerError(
            "BadData",
            f"{path} has the size {image.size}, and its annotations say {annotated_size}; "
            "if the images were resized, scale the sizes and boxes too",
        )
    return image


def resized(image: Image.Image, side: int) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BILINEAR)


def _tell_once(treatment: str, path: Path) -> None:
    """Whoever feeds the exported model has to do the same."""
    if treatment not in _told:
        _told.add(treatment)
        log.info("%s, as for %s", treatment, path)


def _eight_bits(path: Path, annotated_size: tuple[int, int] | None) -> Image.Image:
    with Image.open(path) as stored:
        if layout := _deep_colour_layout(stored, path):
            colours, alpha = _deep_colours(path, *layout, annotated_size)
        elif stored.mode.startswith(("I", "F")):
            colours, alpha = np.atleast_3d(np.asarray(_upright(stored, annotated_size))), None
        else:
            return _upright(stored, annotated_size)
        shown = ~np.isnan(colours).any(axis=2)
        if "transparency" in stored.info:
            shown &= (colours != stored.info["transparency"]).any(axis=2)
    _tell_once("each image of more than 8 bits is spread over 256 levels by its own range", path)
    alpha = shown if alpha is None else alpha
    opacity = alpha * np.float32(255 / alpha.max()) if alpha.any() else np.full(shown.shape, 255)
    levels = np.unique(colours[opacity > 0])
    return Image.fromarray(np.dstack([_spread(colours, levels[np.isfinite(levels)]), opacity.round()]).astype(np.uint8))


def _upright(stored: Image.Image, annotated_size: tuple[int, int] | None) -> Image.Image:
    image = ImageOps.exif_transpose(stored)
    return stored.copy() if annotated_size == stored.size != image.size else image


def _deep_colour_layout(stored: ImageFile.ImageFile, path: Path) -> tuple[str, str] | None:
    arguments: Any = stored.tile[0][3] if stored.tile else None
    first, *others = arguments if isinstance(arguments, tuple) and arguments else [arguments]
    tags = getattr(stored, "tag_v2", {})
    in_planes = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and max(tags[TiffImagePlugin.BITSPERSAMPLE]) > 8
    deep_ppm = stored.format == "PPM" and first == "RGB" and others and others[0] > 255
    if len(stored.getbands()) > 1 and (in_planes or deep_ppm):
        raise TrainerError("BadData", f"{path} stores 16-bit colours in a way that cannot be read; save it as PNG")
    found = _DEEP_COLOUR.fullmatch(str(first)) if stored.format in ("PNG", "TIFF") else None
    return (found[1], found[2].replace("N", sys.byteorder[0].upper())) if found else None


def _deep_colours(
    path: Path, bands: str, order: str, annotated_size: tuple[int, int] | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Pillow keeps only the upper byte of each colour. Told the opposite byte order, it gives the lower."""

    def decode(layout: str) -> NDArray[np.uint16]:
        with Image.open(path) as stored:
            stored.tile = [
                tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
                for tile in stored.tile
            ]
            return np.asarray(_upright(stored, annotated_size)).astype(np.uint16)

    if bands == "LA":  # It has only one byte order for these, but their four bytes pass for RGBA.
        both = decode("RGBA")
        upper, lower = both[..., ::2], both[..., 1::2]
    else:
        upper, lower = (decode(f"{bands.upper()};16{each}") for each in ("BL" if order == "B" else "LB"))
    samples = upper << 8 | lower
    if bands[-1] not in "Aa":
        return samples[..., :3], None
    colours, alpha = samples[..., :-1], samples[..., -1:]
    if bands == "RGBa":  # Premultiplied.
        colours = (colours * (65535 / np.maximum(alpha, 1))).round().clip(0, 65535).astype(np.uint16)
    return colours, alpha[..., 0]


def _spread(colours: NDArray[Any], levels: NDArray[Any]) -> NDArray[Any]:
    """Sensors use a sliver of their range, so the levels that occur are spread from 0 to 255, in their order.

    A level's value keeps the proportions, and its rank keeps a hot pixel or a black border from flattening the rest.
    """
    if colours.dtype.itemsize == 2 and (len(levels) == 1 or not (levels % _WIDENED).any()):
        return np.asarray(colours >> 8)
    if len(levels) < 2:
        return np.zeros(colours.shape)
    by_value = (levels - np.float64(levels[0])) / (np.float64(levels[-1]) - levels[0])
    greys = (by_value + np.linspace(0, 1, len(levels))) * 255 / 2
    return np.asarray(greys.round().astype(np.uint8).take(np.searchsorted(levels, colours), mode="clip"))


def _flattened(image: Image.Image, path: Path) -> Image.Image:
    """Any fixed ground would hide objects of its own colour, so it is the grey that is least like what is shown."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    alpha, colours = image.getchannel("A"), image.convert("RGB")
    least, most = np.asarray(alpha).min(), int(np.asarray(alpha).max())
    if least == most:  # Some programs leave the channel at 0.
        return colours
    _tell_once("what is transparent in an image becomes the grey that is least like the rest", path)
    greys = np.arange(256)
    # The root gives a small object a say beside a large one.
    weights = np.sqrt(colours.convert("L").histogram(alpha))
    ground = int((weights / (1 + abs(greys - greys[:, np.newaxis]))).sum(axis=1).argmin())
    mask = alpha.point(lambda opacity: min(255, opacity * 255 // most))
    return Image.composite(colours, Image.new("RGB", image.size, (ground,) * 3), mask)
