"""Chooses the rows to train on and to hold out, and converts them once to numbers that ranks read in place."""

import logging
import re
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.model_folder import find_saved
from paddlecrew_trainer.checksums import digest_of
from paddlecrew_trainer.data.cache import cached_folder
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.textcnn.dictionaries import KINDS, Dictionaries, read_dictionary
from paddlecrew_trainer.recipes.textcnn.listing import Options
from paddlecrew_trainer.recipes.textcnn.rows import FIELDS, TITLES, Row, list_files, read_rows
from paddlecrew_trainer.settings import Settings

Ids = NDArray[np.int64]
_FORMAT = 2
_HOLD_OUT_ONE_IN = 20
_SIDE = re.compile(
    r"(?<![a-z])(train|test|held.?out|hold.?out|dev|e?val|valid|validation|evaluation)(?:s|ing)?(?:set|data)?(?![a-z])"
)

log = logging.getLogger(__name__)


class Encoded:
    """The ids of all fields of all rows in one run, and where each field starts."""

    def __init__(self, ids: NDArray[np.int32], starts: Ids) -> None:
        self._ids, self._starts = ids, starts

    @classmethod
    def of(cls, rows: Iterable[Row], dictionaries: Dictionaries) -> "Encoded":
        ids, starts = array("i"), array("q", [0])
        for row in rows:
            for field in dictionaries.encode(row):
                ids.extend(field)
                starts.append(len(ids))
        return cls(np.frombuffer(ids, np.int32), np.frombuffer(starts, np.int64))

    @classmethod
    def load(cls, folder: Path, name: str) -> "Encoded":
        return cls(*(np.asarray(np.load(folder / f"{name}-{part}.npy", mmap_mode="r")) for part in ("ids", "starts")))

    def save(self, folder: Path, name: str) -> None:
        np.save(folder / f"{name}-ids.npy", self._ids)
        np.save(folder / f"{name}-starts.npy", self._starts)

    def digest(self) -> str:
        return digest_of([self._ids, self._starts])

    def __len__(self) -> int:
        return len(self._starts) // FIELDS

    def inputs(self, rows: Ids) -> list[Ids]:
        """The titles, padded with zeros, and the topics."""
        *titles, topics = (self._padded(rows, field, 0) for field in range(TITLES + 1))
        return [*titles, topics[:, 0]]

    def label_counts(self, rows: Ids, labels: int) -> NDArray[np.float32]:
        """0 or 1 for each row and label, and a last column that counts the labels which the dictionary lacks."""
        counts = np.zeros((len(rows), labels + 2), np.float32)
        np.add.at(counts, (np.arange(len(rows))[:, np.newaxis], self._padded(rows, FIELDS - 1, labels + 1)), 1)
        return counts[:, :-1]

    def _padded(self, rows: Ids, field: int, padding: int) -> Ids:
        starts, ends = self._starts[rows * FIELDS + field], self._starts[rows * FIELDS + field + 1]
        places = starts[:, np.newaxis] + np.arange(max(1, (ends - starts).max()))
        is_real = places < ends[:, np.newaxis]
        padded = np.full(places.shape, padding, np.int64)
        padded[is_real] = self._ids[places[is_real]]
        return padded


def open_corpus(settings: Settings, options: Options) -> tuple[Dictionaries, Encoded, Encoded]:
    """The dictionaries, the rows to train on, and those held out."""
    training, held_out = _choose_files(settings.data, options.held_out)
    given = _given_dictionaries(settings, options)
    folder = cached_folder(
        settings.cache,
        "textcnn",
        [*training, *held_out],
        {"format": _FORMAT, "held out": len(held_out), "given": given, "min count": options.min_count},
        lambda temp: _convert(temp, settings.data, training, held_out, given, options.min_count),
    )
    dictionaries = Dictionaries.load(folder)
    for kind in KINDS:  # A few of each, since columns in another order show in no other way.
        entries = getattr(dictionaries, kind)
        log.info("%d %s, such as: %s", len(entries), kind, ", ".join(entries[:4]))
    return dictionaries, Encoded.load(folder, "training"), Encoded.load(folder, "held-out")


def _choose_files(data: Path, held_out: Path | None) -> tuple[list[Path], list[Path]]:
    files = list_files(data)
    named = [file for file in files if _is_named_held_out(file.relative_to(data))]
    tests = list_files(held_out) if held_out else named
    # Whoever tests on dev.tsv is saving test.tsv for later, so neither is trained on.
    tested, set_aside = ({file.resolve() for file in group} for group in (tests, named))
    training = [file for file in files if (real := file.resolve()) not in tested and real not in set_aside]
    if unused := set_aside - tested:
        log.info("leaving out %s, named as held out", _some(sorted(unused)))
    if not training or (held_out and not tests):
        place, purpose = (held_out, "test") if training else (data, "train")
        raise TrainerError("DataNotFound", f"{place} holds no files to {purpose} on")
    log.info("holding out %s", _some(tests) or "1 row in 20")
    return training, tests


def _is_named_held_out(path: Path) -> bool:
    """The outermost name that speaks of one side only decides, as in test/a, en/titles_test and train/game-dev."""
    sides = ({word != "train" for word in _SIDE.findall(name.lower())} for name in path.parts)
    return next((True in side for side in sides if len(side) == 1), False)


def _some(files: list[Path]) -> str:
    return ", ".join(map(str, files[:3])) + ", ..." * (len(files) > 3)


def _given_dictionaries(settings: Settings, options: Options) -> dict[str, list[str]]:
    given = {kind: read_dictionary(file, kind) for kind in KINDS if (file := getattr(options, kind))}
    if settings.start_from is None or len(given) == len(KINDS):
        return given
    # Weights mean nothing with other dictionaries. A restart has its own copy, in case that model is gone.
    try:
        folder = find_saved(settings.output / "checkpoints").folder
    except TrainerError:
        folder = find_saved(settings.start_from).folder
    try:
        saved = Dictionaries.load(folder)
    except FileNotFoundError as error:
        raise TrainerError(
            "ModelMismatch", f"{error.filename} is missing; start from a model of textcnn, with its dictionaries"
        ) from None
    return {kind: getattr(saved, kind) for kind in KINDS} | given


def _convert(
    folder: Path, data: Path, training: list[Path], held_out: list[Path], given: Mapping[str, list[str]], min_count: int
) -> None:
    def rows(are_held_out: bool) -> Iterator[Row]:
        for file in held_out if are_held_out and held_out else training:
            yield from (row for row in read_rows(file) if held_out or _is_drawn(row) == are_held_out)

    dictionaries = Dictionaries.build(rows(False), given, min_count)
    dictionaries.save(folder)
    for name, are_held_out in (("training", False), ("held-out", True)):
        encoded = Encoded.of(rows(are_held_out), dictionaries)
        if not len(encoded):
            raise TrainerError("BadData", f"{data} gives no {name} rows; add rows, or name some with --held-out")
        encoded.save(folder, name)
    if not dictionaries.labels:
        raise TrainerError("BadData", f"no row of {data} has a label in its last field")
    for kind, used in (
        ("words", (word for row in rows(False) for title in row.titles for word in title)),
        ("labels", (label for row in rows(False) for label in row.labels)),
    ):
        if kind in given and set(given[kind]).isdisjoint(used):
            raise TrainerError(
                "BadData",
                f"no row of {data} has any of the dictionary's {kind}, such as {given[kind][-1]!r}; "
                f"give a dictionary that fits these rows with --{kind}",
            )
    if len(dictionaries.words) == 1:
        raise TrainerError(
            "BadData",
            f"no word of {data} is seen {min_count} times; put spaces between the words, or lower --min-count",
        )


def _is_drawn(row: Row) -> bool:
    """By its titles, so that copies of a row stay on one side, and a row keeps its side as the data grows."""
    return zlib.crc32("\t".join(map(" ".join, row.titles)).encode()) % _HOLD_OUT_ONE_IN == 0
