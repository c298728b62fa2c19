"""Fits users' output into a status, which must stay small whatever the ranks print."""

import json
import re

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Without colours, and without anything that would steer the terminal of whoever reads the status."""
    return _CONTROLS.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def stored_size(text: str) -> int:
    # Go writes <, > and & as six bytes each.
    return len(json.dumps(text)) - 2 + 5 * sum(map(text.count, "<>&"))


def head(text: str, size: int) -> str:
    text = " ".join(plain(text).split())
    if stored_size(text) <= size:
        return text
    text = text[: size - 3]
    while stored_size(text) > size - 3:
        text = text[: len(text) * 9 // 10]
    # At the end of a word, unless that one is very long.
    return re.sub(r" \S{0,30}$", " ", text) + "..."


def tail(text: str, size: int) -> str:
    whole = plain(text).strip("\n")
    text = whole[-size:]
    while stored_size(text) > size:
        text = text[len(text) // 10 + 1 :]
    return text.partition("\n")[2] if text != whole and "\n" in text else text


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else text + "."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
