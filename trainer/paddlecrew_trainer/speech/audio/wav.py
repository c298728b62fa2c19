"""Where a WAV file's audio lies. The header may not say, since a program that writes to a pipe cannot know."""

import struct
from dataclasses import dataclass
from typing import Literal, NamedTuple

from paddlecrew_trainer.speech.audio.tar import FileSlice
from paddlecrew_trainer.speech.manifest.entries import Unusable

_UNKNOWN_FROM = {4: 0x7FFF << 16, 8: 0x7FFF << 48}
"""By the width of the field. A size that is unknown is given as 0, or as about the largest number, signed or not."""
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_BYTES_AT_ONCE = 2**16


class Wav(NamedTuple):
    start: int
    size: int
    plain: tuple[int, int] | None
    """The channels and the rate, if the samples are little-endian integers of 16 bits."""
    mended: FileSlice
    """The file with the true size in its header, since libsndfile believes a wrong one."""


@dataclass
class _Mended(FileSlice):
    header: bytes = b""

    def read_at(self, position: int, count: int) -> bytes:
        content = super().read_at(position, count)
        mended = self.header[position : position + len(content)]
        return mended + content[len(mended) :]


def read_wav(stored: FileSlice) -> Wav | None:
    """None for what is not a WAV with audio."""
    head = stored.read_at(0, 12)
    if head[:4] not in (b"RIFF", b"RIFX", b"RF64") or head[8:] != b"WAVE":
        return None
    order: Literal["big", "little"] = "big" if head[:4] == b"RIFX" else "little"
    start, plain, wide = 12, None, None
    while len(chunk := stored.read_at(start, 24)) >= 8:
        name, stated = chunk[:4], int.from_bytes(chunk[4:8], order)
        start += 8
        if name == b"data":
            break
        if name == b"fmt " and len(chunk) == 24:
            encoding, channels, rate, bits = struct.unpack_from("<HHI6xH", chunk, 8)
            plain = (channels, rate) if (encoding, bits) == (1, 16) and channels else None
        elif name == b"ds64":
            wide = start + 8, 8, int.from_bytes(chunk[16:], order)
        elif not name.isascii() or b"\0" in name:
            return None
        start += stated + stated % 2
    else:
        return None
    field, width, stated = wide if wide and head[:4] == b"RF64" else (start - 4, 4, stated)
    size = _true_size(stored, start, stated, not 0 < stated < _UNKNOWN_FROM[width], order)
    if size == stated or plain:
        return Wav(start, size, plain, stored)
    if size >= 256**width:
        raise Unusable("the file has more audio than a WAV header can state; encode it again, as FLAC")
    header = stored.read_at(0, field) + size.to_bytes(width, order)
    return Wav(start, size, plain, _Mended(stored.descriptor, stored.start, stored.size, header=header))


def _true_size(stored: FileSlice, start: int, stated: int, unknown: bool, order: Literal["big", "little"]) -> int:
    left, end = stored.size - start, start + stated
    # Not every program pads an odd size.
    if stated <= left and any(_is_no_audio(stored, place, order) for place in {end, end + stated % 2}):
        return stated
    if unknown:
        return left
    if left < stated:
        raise Unusable(f"the file is cut short: it has {left} of {stated} bytes of audio")
    if any(stored.read_at(place, _BYTES_AT_ONCE).strip(b"\0") for place in range(end, stored.size, _BYTES_AT_ONCE)):
        raise Unusable(
            f"the header gives {stated} bytes of audio, and {left - stated} more follow; "
            "encode it again, with sox --ignore-length if they are audio too"
        )
    return stated


def _is_no_audio(stored: FileSlice, position: int, order: Literal["big", "little"]) -> bool:
    """Whether the file ends here, or goes on with a chunk or a tag. RIFF would be the start of a second file."""
    head = stored.read_at(position, 8) if position < stored.size else b""
    is_named = all(32 <= letter < 127 for letter in head[:4]) and head[:4] != b"RIFF"
    fits = position + 8 + int.from_bytes(head[4:], order) <= stored.size
    return len(head) < 8 or head.startswith(_TAGS) or (is_named and fits)
