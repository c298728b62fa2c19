"""What a framework's module gives a rank. The module has the framework's name, and one function, `wire`."""

from __future__ import annotations

from dataclasses import dataclass, field

from .protocol import Diagnosis


@dataclass(frozen=True)
class Wiring:
    variables: dict[str, object] = field(default_factory=dict)
    # What a user's own variables override.
    defaults: dict[str, object] = field(default_factory=dict)
    # Whether the command must run once more, as the process where the ranks meet.
    needs_scheduler: bool = False
    # Why the framework cannot work here.
    refusal: Diagnosis | None = None
