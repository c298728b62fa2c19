"""The files that `paddlecrew-speech` writes, which replace only its own kinds of file and none of its inputs."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.atomic_write import atomic_write, check_replaceable, explain_write_errors

_MEMBER = rb"[0-9]{8}-[0-9a-f]{8}-"
_OUR_FORMS = [
    re.compile(pattern)
    for pattern in (
        rb"\Z",  # Empty, as from mktemp or a shell's redirection.
        _MEMBER + rb"(?s:.{239})ustar",
        rb'\{"audio_filepath": "tar:.*#' + _MEMBER + rb'.*"tar_offset": [0-9]+\}\n',
        rb'\{"mean_stat": .*"settings": \{"specgram_type": ',
        rb"PK(?s:.*)settings\.npy",
        rb"(<blank>\n<unk>\n)?((<space>|[^\n][\x80-\xbf]*)\n)+(<sos/eos>\n)?\Z",
    )
]
"""How the files of `pack`, `cmvn` and `vocab` begin. They travel with the data, so they carry no other mark."""
_BEGINNING_BYTES = 2**20


@contextlib.contextmanager
def output_file(target: Path) -> Iterator[Path]:
    """Gives a file to fill, which then takes the place of the target."""
    if target.is_dir():
        raise TrainerError("BadArguments", f"{target} is a folder; name a file to write")
    if target.exists() and not target.is_file():  # Such as /dev/stdout.
        yield target
        return
    with explain_write_errors(target):
        target = target.resolve()
        check_replaceable(target, _has_our_form)
        with atomic_write(target) as temp:
            yield temp


def _has_our_form(file: Path) -> bool:
    with file.open("rb") as stream:
        beginning = stream.read(_BEGINNING_BYTES)
    return any(form.match(beginning) for form in _OUR_FORMS)


def refuse_overwriting(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    existing = [output for output in outputs if output.exists()]
    for path in inputs if existing else ():
        for output in existing:
            if path.exists() and output.samefile(path):
                raise TrainerError("BadArguments", f"{output} is one of the inputs; name another file to write")
