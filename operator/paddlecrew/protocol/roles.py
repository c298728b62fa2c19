"""The roles that a job's pods can have. Code asks for a trait and not for a name, so a new role starts as a row."""

from __future__ import annotations

from typing import Literal, NamedTuple

# Each is also the name of its section in a job's spec.
Role = Literal["prepare", "pserver", "trainer", "finish"]


class Traits(NamedTuple):
    # The job's phase while its processes run. Roles with the same phase are scheduled and started together.
    phase: Literal["Preparing", "Running", "Finishing"]
    # The phase is over once all such processes have exited 0.
    runs_to_completion: bool = False
    # Its ranks are the job's: they show progress and resume, and their number may change.
    trains: bool = False
    # It listens on a port, so it starts before the others and stops after them.
    serves: bool = False
    # It installs the requirements and fills the volume for the others.
    installs: bool = False
    # It is told the job's result, and runs whatever the others have failed to do.
    finishes: bool = False

    @property
    def is_step(self) -> bool:
        """A step is one pod with a command of its own, and with no peers."""
        return self.phase != "Running"


ROLES: dict[Role, Traits] = {
    "prepare": Traits("Preparing", runs_to_completion=True, installs=True),
    "pserver": Traits("Running", serves=True),
    "trainer": Traits("Running", runs_to_completion=True, trains=True),
    "finish": Traits("Finishing", runs_to_completion=True, finishes=True),
}
