"""Audio files into a few plain tars, with a manifest that names them relative to itself."""

import contextlib
import heapq
import json
import logging
import os
import re
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.reporting.progress_bar import ProgressBar
from paddlecrew_trainer.speech.audio.decode import read_duration
from paddlecrew_trainer.speech.audio.tar import FileSlice, member_names, open_source
from paddlecrew_trainer.speech.manifest.entries import Source, Utterance, all_good, attempt
from paddlecrew_trainer.speech.manifest.reader import manifest_files, read_entries, read_manifest
from paddlecrew_trainer.speech.output_files import output_file, refuse_overwriting

COPY_BYTES = 2**20
MARKED_BYTES = 2**14

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Member:
    name: str
    size: int
    shard: int = 0
    tar_offset: int = 0


def pack(manifest: Path, out_tar: Path, out_manifest: Path, shards: int | None) -> None:
    members: dict[Source, _Member] = {}

    def measure(utterance: Utterance) -> Utterance:
        duration, source = read_duration(utterance), utterance.source
        if source not in members:
            with open_source(source) as stored:
                members[source] = _Member(_member_name(len(members), source, stored), stored.size)
        return utterance._replace(duration=duration)

    utterances = list(all_good((attempt(measure, entry) for entry in read_manifest(manifest)), manifest))
    if shards and shards > len(members):
        raise TrainerError("BadArguments", f"{len(members)} files cannot fill {shards} shards; lower --shards")
    tars = _tar_paths(out_tar, shards)
    if out_manifest.resolve() in (tar.resolve() for tar in tars):
        raise TrainerError("BadArguments", f"{out_manifest} cannot be both a tar and the manifest")
    inputs = (Path(path) for path in {*map(str, manifest_files(manifest)), *(source.path for source in members)})
    refuse_overwriting(inputs, [*tars, out_manifest])
    dealt = dict(zip(tars, _deal(members, len(tars)), strict=True))
    for tar, shard in dealt.items():
        if tar != out_tar and tar.exists():
            _refuse_replacing(tar, {members[source].name for source in shard}, out_manifest)
    bar = ProgressBar(len(members), "files")
    # Nothing is replaced until everything is written, and the manifest last.
    with output_file(out_manifest) as temp_manifest, contextlib.ExitStack() as stack:
        for tar, shard in dealt.items():
            with stack.enter_context(output_file(tar)).open("wb", COPY_BYTES) as stream:
                for source in shard:
                    _append(stream, source, members[source])
                    bar.advance()
                stream.write(bytes(2 * tarfile.BLOCKSIZE))
        names = [os.path.relpath(tar.parent.resolve() / tar.name, out_manifest.parent.resolve()) for tar in tars]
        with temp_manifest.open("w", encoding="utf-8", errors="backslashreplace") as lines:
            for utterance in utterances:
                lines.write(json.dumps(_record(utterance, members[utterance.source], names), ensure_ascii=False) + "\n")
    log.info("%d utterances are in %s, and %s lists them", len(utterances), ", ".join(names), out_manifest)


def _refuse_replacing(tar: Path, coming: set[str], out_manifest: Path) -> None:
    """For a tar whose name we chose. Another set's has the same, and so has one from upstream's packer."""
    held = member_names(str(tar))
    lost = held - coming
    if lost and out_manifest.is_file():
        with contextlib.suppress(TrainerError):
            earlier = (entry.source for entry in read_entries(out_manifest) if isinstance(entry, Utterance))
            lost -= {source.member for source in earlier if source.tar_offset is not None}
    if lost or not held:
        raise TrainerError(
            "BadArguments", f"{tar} exists, and was not packed for {out_manifest}; give another --out-tar, or remove it"
        )


def _member_name(number: int, source: Source, stored: FileSlice) -> str:
    """The number keeps equal base names apart. The rest is cut to fit a plain header, which has 100 bytes.

    The mark follows from the audio, so that a manifest finds nothing in another set's tar that took its own's place.
    """
    mark = zlib.crc32(stored.read_at(stored.size // 2, MARKED_BYTES), stored.size % 2**32)
    base = re.sub(r"[^\w.-]", "_", os.path.basename(source.member or source.path))
    return f"{number:08d}-{mark:08x}-{base.encode()[-79:].decode(errors='ignore')}"


def _tar_paths(out_tar: Path, shards: int | None) -> list[Path]:
    if re.search(r"\.(tar\.\w+|tgz)$", out_tar.name.lower()):
        raise TrainerError("BadArguments", f"a compressed tar cannot be read in place; end {out_tar} in .tar")
    is_file = out_tar.suffix.lower() == ".tar"
    if is_file and shards is None:
        return [out_tar]
    stem, count = out_tar.with_suffix("") if is_file else out_tar / "part", shards or 1
    return [Path(f"{stem}-{number:05d}-of-{count:05d}.tar") for number in range(count)]


def _deal(members: dict[Source, _Member], count: int) -> list[list[Source]]:
    """Each file goes to the shard that is smallest so far."""
    shards: list[list[Source]] = [[] for _ in range(count)]
    sizes = [(0, number) for number in range(count)]
    for source, member in members.items():
        size, member.shard = sizes[0]
        heapq.heapreplace(sizes, (size + member.size, member.shard))
        shards[member.shard].append(source)
    return shards


def _append(stream: BinaryIO, source: Source, member: _Member) -> None:
    """With no owner and no date, so that the same audio gives the same tar."""
    header = tarfile.TarInfo(member.name)
    header.size, member.tar_offset = member.size, stream.tell()
    stream.write(header.tobuf(tarfile.GNU_FORMAT, "utf-8"))
    with open_source(source) as stored:
        copied = sum(stream.write(stored.read(COPY_BYTES)) for _ in range(0, stored.size, COPY_BYTES))
    if copied != member.size:
        raise TrainerError("BadData", f"{source} changed while it was being packed; pack again")
    stream.write(bytes(-member.size % tarfile.BLOCKSIZE))


def _record(utterance: Utterance, member: _Member, tars: list[str]) -> dict[str, Any]:
    return {
        "audio_filepath": str(Source(tars[member.shard], member.name)),
        **({} if utterance.offset is None else {"offset": utterance.offset}),
        "duration": utterance.duration,
        "text": utterance.written,
        **(utterance.extras or {}),
        "tar_offset": member.tar_offset,
    }
