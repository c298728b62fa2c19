"""Reads flags as Go programs do: one dash or two, with or without =, and only before the first other argument."""

from typing import Any, NamedTuple

_TRUTHS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "FALSE", "False"), False
)


class Flag(NamedTuple):
    kind: type
    default: Any
    help: str


class UsageError(Exception):
    """Without a text, help was asked for."""


def parse(flags: dict[str, Flag], words: list[str]) -> tuple[dict[str, Any], list[str]]:
    values, rest = {name: flag.default for name, flag in flags.items()}, list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (word := rest.pop(0)) == "--":
            break
        name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        if name not in flags:
            raise UsageError("" if name in ("h", "help") else f"there is no flag -{name}")
        kind = flags[name].kind
        if not equals and kind is not bool and not rest:
            raise UsageError(f"-{name} needs a value")
        if not equals:
            text = "true" if kind is bool else rest.pop(0)
        try:
            values[name] = _TRUTHS[text] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise UsageError(
                f"-{name} must be {'true or false' if kind is bool else 'a whole number'}, not {text!r}"
            ) from None
    return values, rest


def describe(flags: dict[str, Flag]) -> str:
    rows = [
        (f"-{name}", f"{flag.help} (default {flag.default})" if flag.default else flag.help)
        for name, flag in flags.items()
    ]
    return "".join(f"\n  {name:<16}{text}" for name, text in rows)
