"""The one reader of users' text files: UTF-8, plain or .gz, with any line ends, and less colour codes."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError

# As `grep --color=always` and `script` leave them in a file.
_COLOUR = re.compile(r"\x1b(\[[0-9;:]*[mK]|\(B)")


def numbered_lines(file: Path, most_characters: int) -> Iterator[tuple[int, str]]:
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rt", encoding="utf-8-sig") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(most_characters + 1), ""), 1):
                if len(line := line.removesuffix("\n")) > most_characters:
                    raise bad_line(file, number, f"is longer than {most_characters:,} characters")
                # Files that were joined leave a byte order mark inside.
                yield number, _COLOUR.sub("", line).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 40) : error.end + 10]
        raise TrainerError("BadData", f"{file} is not UTF-8 text, at {near!r}; save it as UTF-8") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TrainerError("BadData", f"{file} is not a whole gzip file: {error}") from None
    except OSError as error:
        raise TrainerError("DataNotFound", f"cannot read {file}: {error.strerror}") from None


def bad_line(file: Path, number: int, fault: str) -> TrainerError:
    return TrainerError("BadData", f"line {number} of {file} {fault}")
