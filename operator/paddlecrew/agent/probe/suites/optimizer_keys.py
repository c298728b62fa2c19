"""Paddle keys an optimizer's state by names that count what the process has made, such as linear_2.w_0_moment1_0.

A script that skips its finished folds has made less, and would not find its own state.
"""

from __future__ import annotations

import re
from typing import Any, Mapping


def rekeyed(state: dict[str, Any], renames: dict[str, str], made: Mapping[str, int]) -> dict[str, Any]:
    """`renames` has each parameter's name now by its name then, and `made` how often Paddle has given out each stem."""

    def key_now(key: str) -> str:
        stem = re.sub(r"_\d+$", "", key)
        ends = (cut.start() for cut in re.finditer("_", stem))
        end = max((end for end in ends if stem[:end] in renames), default=0)
        if not end or stem == key:
            return key
        stem = renames[stem[:end]] + stem[end:]
        return f"{stem}_{made.get(stem, 0)}"

    result = {key_now(key): value for key, value in state.items()}
    if "master_weights" in state:
        result["master_weights"] = {renames.get(name, name): each for name, each in state["master_weights"].items()}
    return result
