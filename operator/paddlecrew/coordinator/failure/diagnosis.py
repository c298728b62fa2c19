"""Finds the signature in a failed rank's exit code and last lines."""

import re
import signal

from ..text import head, plain
from .signatures import DIVERGED, EXCEPTION, EXITED, KILLED, SIGNAL_HINTS, SIGNATURES, Signature

# FatalError is what Paddle's handler prints for a signal.
_EXCEPTION_LINE = re.compile(r"^(?!FatalError)[\w.]+(Error|Exception|Exit|Interrupt)\b")
# PyTorch puts this before each line of a traceback.
_RANK_PREFIX = re.compile(r"^\[rank\d+\]:", re.MULTILINE)
# From here on torchrun tells only that a worker has failed.
_TORCHRUN_REPORT = re.compile(r"^[EW]\d{4} .* torch/distributed/elastic/multiprocessing/api\.py", re.MULTILINE)
_NAMES = {each.value: each.name for each in signal.Signals if each < signal.SIGRTMIN}
# No process dies of these, so 128 more than one of them is an exit code like any other.
_HARMLESS = {"SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH"}
# An exception's text, and what is logged while Python exits, may take this many lines.
_LAST_LINES = 10


def diagnose(
    exit_code: int | None, log_tail: str, loss_not_finite: bool = False, seen_signal: int | None = None
) -> tuple[Signature, str]:
    """Returns the signature, and the rest of a sentence that begins with the rank. `seen_signal` is the report's."""
    lines = _lines(log_tail)
    number = seen_signal or _signal_behind(exit_code, lines, has_exited=seen_signal == 0)
    # What the rank died of begins at its last exception. Earlier lines may tell of errors that it survived.
    deaths = [at for at, line in enumerate(lines) if _EXCEPTION_LINE.match(line) or line.startswith("terminate called")]
    last_words = lines[deaths[-1] :] if deaths else lines[-3:]
    # These give no last words, so the log is about something else.
    for signature in SIGNATURES if number not in (signal.SIGKILL, signal.SIGTERM) else ():
        scope = lines if signature.foretold or (signature.echo and not deaths) else last_words
        evidence = _last_match(signature.pattern, scope[-signature.last_lines :] if signature.final else scope)
        fits = not signature.exit_codes or exit_code in signature.exit_codes
        if evidence and fits and not (signature.final and number):
            return signature, _describe(signature.what, exit_code, evidence, signature.hint)
    if number:
        what = "seems to have been killed by" if seen_signal == 0 else KILLED.what
        name, raised = _NAMES.get(number, f"signal {number}"), _last_match(_EXCEPTION_LINE.pattern, lines[-1:])
        return KILLED, _describe(f"{what} {name}", exit_code, raised, SIGNAL_HINTS.get(number, ""))
    last = _last_match(_EXCEPTION_LINE.pattern, lines) or (lines[-1] if lines else "")
    if loss_not_finite:
        return DIVERGED, _describe(DIVERGED.what, exit_code, last, DIVERGED.hint)
    if exit_code is None and not _last_match(_EXCEPTION_LINE.pattern, lines[-_LAST_LINES:]):
        return KILLED, "was killed or crashed"
    if _last_match(EXCEPTION.pattern, lines) or ends_in_exception(log_tail):
        return EXCEPTION, _describe(EXCEPTION.what, exit_code, last)
    return EXITED, _describe(EXITED.what, exit_code, lines[-1] if lines else "")


def _signal_behind(exit_code: int | None, lines: list[str], has_exited: bool) -> int | None:
    """A shell exits with 128 + n when its child dies of signal n, but any program may choose such a code."""
    number = (exit_code or 0) - 128
    if number not in _NAMES or _NAMES[number] in _HARMLESS:
        return None
    # Shells and Paddle tell of a signal, so an exception that comes after any such words was the end.
    told = f"{signal.strsignal(number)}|^FatalError"
    last = _last_match(f"{_EXCEPTION_LINE.pattern}|{told}", lines[-_LAST_LINES:])
    return None if has_exited and _EXCEPTION_LINE.match(last) else number


def ends_in_exception(log_tail: str) -> bool:
    return any(map(_EXCEPTION_LINE.match, _lines(log_tail)[-1:]))


def _lines(log_tail: str) -> list[str]:
    text = _RANK_PREFIX.sub("", plain(log_tail))
    workers = _TORCHRUN_REPORT.split(text)[0]
    return [line.strip() for line in (workers if "Traceback" in workers else text).splitlines() if line.strip()][-60:]


def _last_match(pattern: str, lines: list[str]) -> str:
    return next((line for line in reversed(lines) if re.search(pattern, line)), "")


def _describe(what: str, exit_code: int | None, evidence: str, hint: str = "") -> str:
    quoted = f": {head(evidence.rstrip('.'), 200)}" if evidence else ""
    code = "" if exit_code is None else f" (exit code {exit_code})"
    return f"{what}{code}{quoted}" + (f"; {hint}" if hint else "")
