"""The README, CONTRIBUTING.md and the pages under docs/, taken apart."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import dropwhile, groupby
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tests.jobs import ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
_BETWEEN_COMMANDS = {"&&", "||", "|", ";", ">", ">>", "do"}


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT))


@cache
def _tokens(text: str) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse(text)


def _inline(text: str) -> Iterator[Token]:
    return (child for token in _tokens(text) for child in token.children or ())


def blocks(text: str, language: str) -> list[str]:
    return [token.content for token in _tokens(text) if token.type == "fence" and token.info == language]


def spans(text: str) -> list[str]:
    """The code within sentences and tables."""
    return [token.content for token in _inline(text) if token.type == "code_inline"]


def links(text: str) -> list[str]:
    return [str(token.attrs["href"]) for token in _inline(text) if token.type == "link_open"]


def anchors(text: str) -> set[str]:
    """As GitHub makes them of headings."""
    tokens = _tokens(text)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(script: str) -> Iterator[list[str]]:
    """The words of each command, without variables before it, and with what a synopsis marks as [--optional]."""
    for line in re.sub(r"\[(-[^]]*)]", r"\1", script.replace("\\\n", " ")).splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars="&|;>")
        words.whitespace_split = True
        for between, group in groupby(words, _BETWEEN_COMMANDS.__contains__):
            if not between and (command := list(dropwhile(re.compile(r"\w+=").match, group))):
                yield command
