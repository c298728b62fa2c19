"""IDX files of unsigned bytes, the format of MNIST and Fashion-MNIST."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError

MOST_BYTES = 2 * 2**30

_UNSIGNED_BYTES = b"\x00\x00\x08"
_GZIP = b"\x1f\x8b"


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
