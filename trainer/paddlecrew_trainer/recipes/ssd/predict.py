"""`paddlecrew-predict ssd`: finds the objects in images, and draws them on copies."""

import colorsys
import contextlib
import io
import json
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from paddlecrew_trainer.checksums import digest_of
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.data.images import read_image, resized
from paddlecrew_trainer.recipes.ssd.listing import DrawingOptions
from paddlecrew_trainer.recipes.ssd.model.boxes import to_coco
from paddlecrew_trainer.recipes.ssd.model.nms import Detections, detect
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES
from paddlecrew_trainer.storage.atomic_write import write_files
from paddlecrew_trainer.training.export import SavedModel

CATEGORIES = "categories.json"
_SIGNATURE = "paddlecrew"
# A smaller image is enlarged, or its labels would hide it.
_LEAST_SIDE = 512
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def draw_detections(model: SavedModel, paths: Sequence[Path], options: DrawingOptions) -> Iterator[dict[str, Any]]:
    categories = json.loads((model.folder / CATEGORIES).read_bytes())
    # Pillow's own font has no other letters.
    labels = [each["name"] if each["name"].isascii() else str(each["id"]) for each in categories]
    side = SIZES[model.facts["--size"]].side
    for path, target in _targets(paths, options.output).items():
        image = read_image(path)
        (boxes,), (probabilities,) = model(np.stack([np.asarray(resized(image, side))]))
        found = detect(boxes, probabilities, image.size, options.threshold)
        _save(_drawn(image, found, labels), target)
        detections = [
            {"category_id": categories[label]["id"], "name": categories[label]["name"], "score": score, "bbox": bbox}
            for label, score, bbox in zip(
                found.classes, found.scores.astype(float).round(3), to_coco(found.boxes).round(1).tolist(), strict=True
            )
        ]
        yield {"image": str(path), "drawn": str(target), "detections": detections}


def _targets(paths: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Copies keep their names below the images' common folder, so that no two collide, and none replaces an image."""
    whole = {path: Path(os.path.abspath(path)) for path in paths}
    common = os.path.commonpath([path.parent for path in whole.values()])
    targets = {path: folder / f"{place.relative_to(common)}.png" for path, place in whole.items()}
    if clashes := {path.resolve() for path in paths} & {path.resolve() for path in targets.values()}:
        raise TrainerError("BadArguments", f"a drawing would replace {min(clashes)}; give another --output")
    return targets


def _save(drawing: Image.Image, target: Path) -> None:
    """Signed with a digest of its pixels, so that a later run can tell it from a picture of the user's."""
    (notes := PngInfo()).add_text(_SIGNATURE, digest := digest_of([drawing.tobytes()]))
    drawing.save(content := io.BytesIO(), "PNG", pnginfo=notes)
    write_files({target: content.getvalue()}, partial(_is_drawing, digest))


def _is_drawing(new_digest: str, file: Path) -> bool:
    with contextlib.suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError), Image.open(file) as image:
        return digest_of([image.tobytes()]) in (image.info.get(_SIGNATURE), new_digest)
    return False


def _drawn(image: Image.Image, found: Detections, names: list[str]) -> Image.Image:
    scale = max(1, _LEAST_SIDE // max(image.size))
    canvas = image.resize((image.width * scale, image.height * scale))
    stroke = max(2, max(canvas.size) // 300)
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(7 * stroke)
    # The surest comes last, and so lies on top.
    for box, label, score in reversed(list(zip(*found, strict=True))):
        colour = tuple(round(part) for part in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.6, 255))
        pen.rectangle((box * scale).tolist(), outline=colour, width=stroke)
        text = f" {names[label]} {score:.2f} "
        corner = max(0, min(box[0] * scale, canvas.width - pen.textlength(text, font))), box[1] * scale
        pen.rectangle((*corner, *pen.textbbox(corner, text, font)[2:]), fill=colour)
        pen.text(corner, text, "black", font)
    return canvas
