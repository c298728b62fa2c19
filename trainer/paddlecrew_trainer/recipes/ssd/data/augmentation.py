"""A random view of a training image: zoomed in or out, stretched, mirrored and recoloured."""

import math

import numpy as np
from PIL import Image

from paddlecrew_trainer.recipes.ssd.model.boxes import Boxes, areas, centres, coverage, extents
from paddlecrew_trainer.recipes.ssd.model.priors import Objects
from paddlecrew_trainer.recipes.ssd.model.sizes import Size

_TRIALS = 16
_MARGIN = (124, 116, 104)
# RGB to brightness and two axes of colour, in which hue is an angle.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


def augment(
    image: Image.Image, objects: Objects, size: Size, random: np.random.Generator
) -> tuple[Image.Image, Objects]:
    window = _window(objects.boxes[~objects.crowds], size.zoom, random)
    view, placed = _look(image, window, size.side)
    boxes = (objects.boxes.reshape(-1, 2, 2) * extents(placed) + placed[:2]).reshape(-1, 4).astype(np.float32)
    middles, boxes = centres(boxes), boxes.clip(0, 1)
    kept = (objects.crowds | ((middles > 0) & (middles < 1)).all(axis=1)) & (areas(boxes) > 0)
    if random.random() < 0.5:
        view = view.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    return _recolour(view, random), Objects(boxes[kept], objects.classes[kept], objects.crowds[kept])


def _window(boxes: Boxes, zoom: float, random: np.random.Generator) -> Boxes:
    """A part of the image, or the image with a margin, that shows much of some object. Failing that, the image."""
    scales, stretches = random.uniform(-1, 1, (2, _TRIALS, 1))
    sizes = zoom ** (scales + stretches * [0.35, -0.35])
    corners = random.random((_TRIALS, 2)) * (1 - sizes)
    windows: Boxes = np.concatenate([corners, corners + sizes], axis=1)
    if len(boxes):
        windows = windows[coverage(windows, boxes).max(axis=1) >= random.uniform(0.3, 0.9)]
    return windows[0] if len(windows) else np.array([0.0, 0, 1, 1])


def _look(image: Image.Image, window: Boxes, side: int) -> tuple[Image.Image, Boxes]:
    """The window's content, and where the whole image lies in it, which is rounded to whole pixels."""
    placed = np.rint((np.array([[0], [1]]) - window[:2]) / extents(window) * side)
    shown = placed.clip(0, side).astype(int)
    source = (shown - placed[0]) / (placed[1] - placed[0]) * image.size
    view = Image.new("RGB", (side, side), _MARGIN)
    part = image.resize(tuple(shown[1] - shown[0]), Image.Resampling.BILINEAR, tuple(source.flat))
    view.paste(part, tuple(shown[0]))
    return view, placed.reshape(4) / side


def _recolour(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Brightness, contrast, saturation and hue are all linear, so one pass over the pixels changes them together."""
    brightness, contrast, saturation, hue = random.uniform([-24, 0.7, 0.5, -0.3], [24, 1.3, 1.5, 0.3])
    cosine, sine = saturation * math.cos(hue), saturation * math.sin(hue)
    matrix = np.full((3, 4), brightness + 128 * (1 - contrast))
    matrix[:, :3] = contrast * _FROM_YIQ @ np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]]) @ _TO_YIQ
    return image.convert("RGB", tuple(matrix.flat))
