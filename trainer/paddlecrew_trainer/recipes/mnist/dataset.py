"""Finds, reads and checks the IDX files of a folder laid out as MNIST or Fashion-MNIST is."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.data.case_insensitive import find_all
from paddlecrew_trainer.errors import TrainerError

SIDE = 28
CLASSES = 10

MOST_BYTES = 2 * 2**30

_UNSIGNED_BYTES = b"\x00\x00\x08"
_GZIP = b"\x1f\x8b"


class Digits(NamedTuple):
    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]


def read_digits(folder: Path, prefix: str) -> Digits:
    """Reads the part whose files start with `prefix`: train or t10k."""
    images_file, labels_file = _find(folder, f"{prefix}-images", 3), _find(folder, f"{prefix}-labels", 1)
    images, labels = read_images(images_file), read_idx(labels_file, 1)
    if len(images) != len(labels):
        raise TrainerError(
            "BadData", f"{images_file} holds {len(images)} images, but {labels_file} holds {len(labels)} labels"
        )
    if labels.max() >= CLASSES:
        raise TrainerError("BadData", f"{labels_file} holds the label {labels.max()}; mnist needs 0 to {CLASSES - 1}")
    return Digits(images, labels)


def read_images(file: Path) -> NDArray[np.uint8]:
    images = read_idx(file, 3)
    if images.shape[1:] != (SIDE, SIDE):
        size = f"{images.shape[1]}x{images.shape[2]}"
        raise TrainerError("BadData", f"{file} holds images of {size}; mnist needs {SIDE}x{SIDE}")
    return images


def _find(folder: Path, stem: str, dimensions: int) -> Path:
    names = [f"{stem}{joint}idx{dimensions}-ubyte{suffix}" for suffix in ("", ".gz") for joint in "-."]
    try:
        present = sorted(path.name for path in folder.iterdir())
        # Some archive tools unpack each file into a folder of the same name.
        for place in (folder, *find_all(folder, names)):
            for file in find_all(place, names):
                if file.is_file():
                    return file
    except OSError as error:
        raise TrainerError(
            "DataNotFound", f"cannot open the folder {folder}: {error.strerror}; --data names a folder of IDX files"
        ) from None
    contents = ", ".join(present[:8]) + (", ..." if len(present) > 8 else "") or "nothing"
    raise TrainerError("DataNotFound", f"{folder} has no {names[0]}, plain or .gz; it holds {contents}")


def encode_idx(array: NDArray[np.uint8]) -> bytes:
    return _UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape) + array.tobytes()


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the content decides.
            return _parse(gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file, dimensions)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TrainerError("BadData", f"{path} is a truncated or damaged gzip file ({error}); copy it again") from None
    except OSError as error:
        raise TrainerError("DataNotFound", f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise TrainerError("BadData", f"{path} {error}") from None


def _parse(stream: BufferedIOBase, dimensions: int) -> NDArray[np.uint8]:
    """Reads no more than the header promises."""
    header = stream.read(size := 4 + 4 * dimensions)
    if not _UNSIGNED_BYTES.startswith(header[:3]):
        raise ValueError(f"is not an IDX file of unsigned bytes: it starts with {header + stream.read(8)!r}")
    if len(header) > 3 and header[3] != dimensions:
        raise ValueError(f"has {header[3]} dimensions where {dimensions} were expected; are images and labels swapped?")
    if len(header) < size:
        raise ValueError(f"is truncated: its {len(header)} bytes are less than a header; copy it again")
    shape = struct.unpack_from(f">{dimensions}I", header, 4)
    if (promised := math.prod(shape)) > MOST_BYTES:
        raise ValueError(f"promises {promised} bytes of data, and the limit is {MOST_BYTES // 2**30} GiB")
    content = stream.read(promised + 1)
    if len(content) != promised:
        problem, found = ("is truncated", len(content)) if len(content) < promised else ("is too long", "more")
        raise ValueError(f"{problem}: its header promises {promised} bytes of data and {found} follow; copy it again")
    if promised == 0:
        raise ValueError("holds no data")
    return np.frombuffer(content, np.uint8).reshape(shape)
