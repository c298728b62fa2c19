"""What a failed rank's exit code and last lines say. The first row that matches wins."""

import re
import signal
from dataclasses import dataclass

from .wording import head, plain


@dataclass(frozen=True)
class Signature:
    reason: str
    pattern: str
    what: str
    hint: str = ""
    # No retry can cure it. Such a verdict rests on the last lines alone, not on an error that was caught earlier.
    final: bool = False
    # The usual echo of another rank's failure.
    echo: bool = False
    exit_codes: tuple[int, ...] = ()


_SHM_HINT = "/dev/shm counts against the pod's memory: raise memory, or use fewer loader workers"
_PEER_HINT = "no other rank failed first, so check the network between the pods and any long pause in one rank"
KILLED = Signature("KilledBySignal", "", "was killed by")
EXCEPTION = Signature("PythonException", r"^Traceback \(most recent call last\)", "raised an exception")
EXITED = Signature("NonZeroExit", "", "failed")

SIGNATURES = (
    Signature(
        "CudaNotAvailable",
        r"not compiled with (CUDA|GPU)|installed CPU version PaddlePaddle|Cannot run operator on place"
        r"|Cannot use GPU because|CUDA driver version is insufficient|no kernel image is available",
        "cannot use CUDA",
        "use an image with paddlepaddle-gpu that fits the node's driver, and set trainer.gpu",
        final=True,
    ),
    Signature(
        "GpuOutOfMemory",
        r"Out of memory error on GPU|CUDA out of memory|cudaErrorMemoryAllocation|CUDA error\(2\)",
        "ran out of GPU memory",
        "lower the batch size",
    ),
    Signature(
        "DeviceError",
        r"uncorrectable (ECC|NVLink) error|fallen off the bus|GPU is lost|cudaErrorDevicesUnavailable"
        r"|busy or unavailable|no CUDA-capable device|CUDA error\((46|100|214|220|999)\)",
        "hit a device error",
        "have the node's GPUs checked",
    ),
    Signature(
        "SharedMemoryFull",
        r"(?i)insufficient shared memory|out of shared memory|(/dev/shm|shared memory).*No space left",
        "ran out of shared memory",
        _SHM_HINT,
    ),
    Signature(
        "LockedMemoryLimit",
        r"ibv_(reg_mr|create_cq|create_qp)\w* failed|RLIMIT_MEMLOCK",
        "could not lock memory for RDMA",
        "raise the container runtime's memlock limit, or run as root with IPC_LOCK through the template",
    ),
    Signature(
        "OutOfMemory",
        r"^[\w.]*MemoryError|std::bad_alloc|Cannot allocate memory|Fail to alloc memory",
        "ran out of memory",
        "raise memory, or lower the batch size",
    ),
    Signature(
        "DiskFull",
        r"No space left on device|Disk quota exceeded",
        "found its disk full",
        "free some space or enlarge the volume",
    ),
    Signature(
        "VolumeNotWritable",
        r"Read-only file system|\[Errno 13\] Permission denied",
        "was refused a file",
        "write under OUTPUT_DIR, and check that the pod's user owns the folder",
    ),
    Signature(
        "ImportError",
        r"^(ModuleNotFound|Import)Error\b|: No module named ",
        "could not import a module",
        "add it to the image, or set volume.workingDir to the folder with your code",
        final=True,
    ),
    Signature("SyntaxError", r"^(Syntax|Indentation|Tab)Error\b", "has a syntax error", final=True),
    Signature(
        "CommandNotFound",
        r"not found$|No such file|can't open",
        "could not find its program",
        "check the command, the image and volume.workingDir",
        final=True,
        exit_codes=(127,),
    ),
    Signature(
        "CommandNotFound",
        r"python[\d.]*: can't open file|^\S*sh: 0: (cannot|Can't) open",
        "could not find its script",
        "check the command and volume.workingDir",
        final=True,
    ),
    Signature(
        "LossNotFinite",
        r"(?i)\bloss\b.{0,20}(\bnan\b|\binf\b|not finite)|There are NAN or INF",
        "has a loss that is not finite",
        "lower the learning rate, or clip the gradients",
    ),
    Signature(
        "HostnameUnresolved",
        r"Unable to find address for",
        "could not resolve its host's name, which gloo needs",
        "add the name to /etc/hosts, or to the pod's hostAliases",
    ),
    Signature("NcclError", r"NCCL error|nccl\w+Error", "lost its peers in NCCL", _PEER_HINT, echo=True),
    Signature(
        "GlooError",
        r"gloo::\w*(Exception|NotMet)|gloo/transport|Connection (closed|reset) by peer|TCP (receive|send) error",
        "lost its peers",
        _PEER_HINT,
        echo=True,
    ),
)

_SIGNAL_HINTS = {
    signal.SIGKILL: "if nobody killed it, it ran out of memory",
    signal.SIGBUS: _SHM_HINT,
    signal.SIGILL: "the node's CPU may lack AVX, which Paddle needs",
}
# FatalError is what Paddle's handler prints for a signal.
_EXCEPTION_LINE = re.compile(r"^(?!FatalError)[\w.]+(Error|Exception|Exit|Interrupt)\b")


def diagnose(exit_code: int, log_tail: str) -> tuple[Signature, str]:
    """Returns the signature, and the rest of a sentence that begins with the rank."""
    lines = [line.strip() for line in plain(log_tail).splitlines() if line.strip()][-60:]
    number = signal.Signals(exit_code - 128) if 128 < exit_code < 160 else None
    raised = max((at for at, line in enumerate(lines) if _EXCEPTION_LINE.match(line)), default=0)
    # These give no last words, so the log is about something else.
    if number not in (signal.SIGKILL, signal.SIGTERM):
        for signature in SIGNATURES:
            evidence = _last_match(
                signature.pattern, lines[raised:][-3:] if signature.final else lines[raised if signature.echo else 0 :]
            )
            if evidence and (not signature.exit_codes or exit_code in signature.exit_codes):
                return signature, _describe(signature.what, exit_code, evidence, signature.hint)
    if number:
        return KILLED, _describe(f"{KILLED.what} {number.name}", exit_code, "", _SIGNAL_HINTS.get(number, ""))
    if _last_match(EXCEPTION.pattern, lines) or (lines and _EXCEPTION_LINE.match(lines[-1])):
        return EXCEPTION, _describe(EXCEPTION.what, exit_code, _last_match(_EXCEPTION_LINE.pattern, lines) or lines[-1])
    return EXITED, _describe(EXITED.what, exit_code, lines[-1] if lines else "")


def _last_match(pattern: str, lines: list[str]) -> str:
    return next((line for line in reversed(lines) if re.search(pattern, line)), "")


def _describe(what: str, exit_code: int, evidence: str, hint: str = "") -> str:
    quoted = f": {head(evidence, 200).rstrip('.')}" if evidence else ""
    return f"{what} (exit code {exit_code}){quoted}" + (f"; {hint}" if hint else "")
