"""IDX files of unsigned bytes, the format of MNIST and Fashion-MNIST."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError

_UNSIGNED_BYTES = b"\x00\x00\x08"
_GZIP = b"\x1f\x8b"


def encode_idx(array: NDArray[np.uint8]) -> bytes:
    return _UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape) + array.tobytes()


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    def bad(problem: str) -> TrainerError:
        return TrainerError("BadData", f"{path} {problem}")

    try:
        content = path.read_bytes()
        # Browsers unpack a download and keep its name, so the content decides.
        if content.startswith(_GZIP):
            content = gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise bad(f"is a truncated or damaged gzip file ({error}); copy it again") from None
    except PermissionError:
        raise bad("cannot be read: permission denied") from None

    header = 4 + 4 * dimensions
    if not _UNSIGNED_BYTES.startswith(content[:3]):
        raise bad(f"is not an IDX file of unsigned bytes: it starts with {content[:16]!r}")
    if len(content) > 3 and content[3] != dimensions:
        raise bad(f"has {content[3]} dimensions where {dimensions} were expected; are images and labels swapped?")
    if len(content) < header:
        raise bad(f"is truncated: its {len(content)} bytes are less than a header; copy it again")
    shape = struct.unpack_from(f">{dimensions}I", content, 4)
    promised, found = math.prod(shape), len(content) - header
    if found != promised:
        problem = "is truncated" if found < promised else "is too long"
        raise bad(f"{problem}: its header promises {promised} bytes of data and {found} follow; copy it again")
    if promised == 0:
        raise bad("holds no data")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
