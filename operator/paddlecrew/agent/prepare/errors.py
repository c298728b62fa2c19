"""Why the prepare step has failed, and whether a retry may cure it."""

from __future__ import annotations

import re

from paddlecrew.protocol.messages import Diagnosis

_LOGIN = "check the index's credentials, as in PIP_INDEX_URL from a Secret"
_NETWORK = "check that pods can reach the index, or name another in PIP_INDEX_URL"
_NOISE = (
    r"^(ERROR|error|__main__\.py: error): | - skipping$|HTTPS?ConnectionPool.*(>|Caused by):? |'\)\)+(?= - skipping)"
)
_PASSING = (
    r"Could not fetch URL|HTTP error (5\d\d|429)|Max retries exceeded|Read ?timed? ?out|IncompleteRead|ProtocolError"
    r"|incomplete-download|Connection (reset|refused)|Could not resolve host|Failed to (connect|establish)"
)


class StepError(Exception):
    def __init__(self, diagnosis: Diagnosis, exit_code: int = 1) -> None:
        self.diagnosis, self.exit_code = diagnosis, exit_code


def cannot_install(cause: str, retry: bool = False) -> StepError:
    return StepError(Diagnosis("RequirementsFailed", f"could not install the requirements: {cause}", retry))


def pip_failure(exit_code: int, output: list[str]) -> StepError:
    """Finds the cause in pip's output."""
    lines = [line.strip() for line in output if line.strip()]

    def last(pattern: str) -> str:
        # pip may have got over what it warns of.
        found = (line for line in reversed(lines) if re.search(pattern, line) and "Retrying (" not in line)
        return re.sub(_NOISE, "", next(found, "")).rstrip(".")[:400]

    if full := last("No space left on device|Disk quota exceeded"):
        return StepError(Diagnosis("DiskFull", f"could not install the requirements: {full}; free some space"))
    if exit_code < 0:
        return cannot_install(f"pip was killed by signal {-exit_code}, perhaps for lack of memory", retry=True)
    if refusal := last(r"\b40[13] (Client )?Error|HTTP error 40[13]"):
        return cannot_install(f"{refusal}; {_LOGIN}")
    if last("ResolutionImpossible") and "The conflict is caused by:" in lines:
        causes = lines[lines.index("The conflict is caused by:") + 1 :]
        asks = [line for line in causes if re.search(" depends on |The user requested ", line)]
        return cannot_install("they conflict: " + "; ".join(asks[:1] + asks[1:][-2:]))
    if passing := last(_PASSING):
        return cannot_install(f"{passing}; {_NETWORK}", retry=True)
    errors = r"^(ERROR: (?!Exception)|(pip|\S+\.py): error: )"
    cause = last("^ERROR: Could not find a version") or last(errors)
    cause = re.sub(r"\(from versions: ([^,]+, ){5,}", "(from versions: ..., ", cause)
    raised = last(r"^[\w.]*(Error|Exception): |^error: (?!subprocess-exited|metadata-generation|failed-wheel)")
    if raised and not cause:
        cause = "building " + last(r"^(Collecting|Processing) ").partition(" ")[2]
    return cannot_install(": ".join(filter(None, (cause, raised))) or "".join(lines[-1:]))
