"""Image files of any kind, as RGB."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from paddlecrew_trainer.errors import TrainerError


def read_image(path: Path, annotated_size: tuple[int, int] | None = None) -> Image.Image:
    """Upright as a viewer shows it, unless the annotated size says that the boxes were drawn on the stored pixels."""
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
            if annotated_size == stored.size != image.size:
                image = stored.copy()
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
    # Pillow would clip these to 255, which leaves a white image.
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise TrainerError("BadData", f"{path} has 32-bit pixels, whose range is unknown; save it with 8 or 16 bits")
    return image.convert("RGB")


def resized(image: Image.Image, side: int) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BILINEAR)
