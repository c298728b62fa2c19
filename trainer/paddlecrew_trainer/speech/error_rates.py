"""Character and word error rates: edits over a whole set, as a share of its length. Spaces count as characters."""

from collections.abc import Iterable, Sequence

from rapidfuzz.distance import Levenshtein


def count_errors(truth: str, heard: str) -> list[int]:
    """Wrong characters, characters, wrong words, words."""
    words = truth.split()
    return [Levenshtein.distance(truth, heard), len(truth), Levenshtein.distance(words, heard.split()), len(words)]


def error_rates(counts: Iterable[Sequence[int]]) -> dict[str, float]:
    wrong_characters, characters, wrong_words, words = map(sum, zip(*counts, strict=True))
    return {"cer": wrong_characters / max(1, characters), "wer": wrong_words / max(1, words)}
