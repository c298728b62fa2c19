"""Checks the GPUs for a Paddle that runs without our sitecustomize, as after `export PYTHONPATH=.` in a script."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from typing import Callable

from paddlecrew.agent.probe.safeguards.gpu_check import NO_CODE
from paddlecrew.agent.probe.sitecustomize import STACK_SIGNAL
from paddlecrew.agent.process.procfs import Process, handles, has_mapped, how_started
from paddlecrew.protocol.messages import Diagnosis

# Paddle takes longer than this to import.
_POLL_SECONDS = 0.5


class GpuCheck:
    def __init__(self, environment: dict[str, str]) -> None:
        """`environment` is the one that the rank was given."""
        self._environment, self._poll_at = environment, 0.0
        self._done = self._has_hook = False
        # The agent reaps it, and the rank waits for it as for any process of its own.
        self._check: subprocess.Popen[bytes] | None = None

    def poll(self, processes: Callable[[], list[Process]], warned: bool, now: float) -> Diagnosis | None:
        """Paddle's warning decides only where no sum can be tried, as in a C++ program that has Paddle built in."""
        if not self._done and (warned or now >= self._poll_at):
            self._poll_at = now + _POLL_SECONDS
            self._find_paddle(processes())
        if warned and not (self._has_hook or self._check):
            return Diagnosis("CudaNotAvailable", NO_CODE.format("Paddle", "GPU"), retry=False)
        return None

    def _find_paddle(self, processes: list[Process]) -> None:
        if found := next((each for each in processes if has_mapped(each, "/libpaddle.so")), None):
            # Only our sitecustomize handles that signal.
            self._done, self._has_hook = True, handles(found, STACK_SIGNAL)
            if not self._has_hook:
                self._import_with_our_hook(found)

    def _import_with_our_hook(self, process: Process) -> None:
        """With the same Python and the same Paddle. A refusal arrives among the rank's events."""
        (program, *_), theirs = how_started(process)
        # Another program may have Paddle built in, and must not be started twice.
        if not os.path.basename(program).startswith("python"):
            return
        hook = self._environment["PYTHONPATH"].split(os.pathsep)[0]
        search = os.pathsep.join(filter(None, (hook, theirs.get("PYTHONPATH"))))
        ours = {name: value for name, value in self._environment.items() if name.startswith("PADDLECREW_")}
        with suppress(OSError):
            self._check = subprocess.Popen(
                [program, "-c", "import paddle"],
                env={**theirs, **ours, "PYTHONPATH": search, "PADDLECREW_PROBE": "0"},
                cwd=f"/proc/{process.pid}/cwd",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
