"""Expands $(NAME) in a command, as the kubelet would."""

from __future__ import annotations

import re
from typing import Mapping

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Kubernetes' rules: $(NAME) is replaced if known and else kept, $$ gives $, and values are not read again."""
    # Nothing after the last bracket is a reference. Splitting it off keeps many unclosed $( from taking n² time.
    head, bracket, rest = text.rpartition(")")
    expanded = _REFERENCE.sub(
        lambda found: "$" if found[1] is None else variables.get(found[1], found[0]), head + bracket
    )
    return expanded + rest.replace("$$", "$")
