"""The characters that a model can write, in the file forms of 2017 and 2021."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from pathlib import Path

from paddlecrew_trainer.data.text_files import numbered_lines
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.manifest.entries import all_good, plainly
from paddlecrew_trainer.speech.manifest.reader import read_entries

BLANK, UNKNOWN, SPACE, END = "<blank>", "<unk>", "<space>", "<sos/eos>"
_LATER_END = "<eos>"
FORMS = ("2021", "2017")
MOST_LINES, MOST_CHARACTERS = 200_000, 1000
MOST_UNKNOWN = 0.01
"""A count threshold leaves out fewer of the characters than this. More means the vocabulary of other data."""

log = logging.getLogger(__name__)


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        """CTC's blank is the first token."""
        self.tokens = list(tokens)
        self._ids = {token: number for number, token in enumerate(tokens)}
        self._written = [{BLANK: "", END: "", UNKNOWN: "\ufffd"}.get(token, token) for token in tokens]

    def to_text(self) -> str:
        return "".join(f"{SPACE if token == ' ' else token}\n" for token in self.tokens)

    def encode(self, text: str) -> list[int]:
        return [self._ids[character if character in self._ids else UNKNOWN] for character in text]

    def decode(self, best: Iterable[int]) -> str:
        """From the likeliest token of each step, as CTC defines it: repeats merge, and blanks drop out."""
        return " ".join("".join(self._written[token] for token, _ in groupby(best)).split())

    def check_fit(self, counts: Counter[str], path: Path) -> None:
        missing = Counter({character: count for character, count in counts.items() if character not in self._ids})
        if not missing:
            return
        share = missing.total() / counts.total()
        examples = ", ".join(repr(character) for character, _ in missing.most_common(8))
        finding = f"{path} lacks {len(missing)} of the transcripts' characters ({examples}), {share:.2%} of the text"
        if UNKNOWN not in self._ids or share > MOST_UNKNOWN:
            raise TrainerError("BadData", f"{finding}; make it anew with paddlecrew-speech vocab")
        log.warning("%s; they are trained as %s", finding, UNKNOWN)


def read_vocabulary(path: Path) -> Vocabulary:
    if not path.exists():
        raise TrainerError(
            "DataNotFound", f"the vocabulary {path} does not exist; make it with paddlecrew-speech vocab"
        )
    lines = [line for _, line in islice(numbered_lines(path, MOST_CHARACTERS), MOST_LINES + 1)]
    if len(lines) > MOST_LINES:
        raise TrainerError("BadData", f"the vocabulary {path} has more than {MOST_LINES:,} lines")
    places: dict[str, int] = {}
    tokens, names_the_space = [BLANK], SPACE in map(str.strip, lines)
    for number, line in enumerate(lines, 1):
        if (written := line.strip()) in places:
            raise TrainerError("BadData", f"{path}:{number}: {written!r} is also on line {places[written]}; remove one")
        token = END if written == _LATER_END else plainly(written)
        if len(token) > 1 and token not in (BLANK, UNKNOWN, SPACE, END):
            advice = "a vocabulary has one character a line, and nothing else"
            raise TrainerError("BadData", f"{path}:{number}: {token!r:.40} is not one character; {advice}")
        if written:
            places[written] = number
        if token == SPACE or (not token and line.startswith(" ") and not names_the_space):
            tokens.append(" ")
        elif token:
            tokens.append(token)
    if all(len(token) > 1 for token in tokens):
        raise TrainerError("BadData", f"the vocabulary {path} has no characters; make it with paddlecrew-speech vocab")
    return Vocabulary(list(dict.fromkeys(tokens)))


def write_vocabulary(manifests: Sequence[Path], output: Path, form: str = FORMS[0], threshold: int = 0) -> None:
    counts: Counter[str] = Counter()
    entries = (entry for manifest in manifests for entry in read_entries(manifest))
    for utterance in all_good(entries, manifests[0]):
        counts.update(utterance.text)
    kept = [character for character in sorted(counts) if counts[character] >= threshold]
    if not kept:
        raise TrainerError("BadData", f"no character of the transcripts occurs {max(1, threshold)} or more times")
    if form == "2017":
        text = "".join(f"{character}\n" for character in sorted(kept, key=lambda character: -counts[character]))
    else:
        text = Vocabulary([BLANK, UNKNOWN, *kept, END]).to_text()
    output.write_text(text, "utf-8")
    log.info("%d characters in the vocabulary, %d left out as rare", len(kept), len(counts) - len(kept))
