"""The known ways in which a rank fails. The first row that matches wins."""

import signal
from dataclasses import dataclass


@dataclass(frozen=True)
class Signature:
    reason: str
    pattern: str
    what: str
    hint: str = ""
    # No retry can cure it. Such a verdict rests on the last lines alone, not on an error that was caught earlier.
    final: bool = False
    last_lines: int = 3
    # The usual echo of another rank's failure.
    echo: bool = False
    # Its words come before the exception that it causes.
    foretold: bool = False
    exit_codes: tuple[int, ...] = ()


_SHM_HINT = "/dev/shm counts against the pod's memory: raise memory, or use fewer loader workers"
_CODE_HINT = "name your code's folder in volume.workingDir or `submit --code`"
_PEER_HINT = "no other rank failed first, so check the network between the pods and any long pause in one rank"
KILLED = Signature("KilledBySignal", "", "was killed by")
EXCEPTION = Signature("PythonException", r"^Traceback \(most recent call last\)", "raised an exception")
EXITED = Signature("NonZeroExit", "", "failed")
DIVERGED = Signature(
    "LossNotFinite",
    r"(?i)\bloss\b.{0,20}(\bnan\b|\binf\b|not finite)|There are NAN or INF",
    "has a loss that is not finite",
    "lower the learning rate, or clip the gradients",
)

SIGNATURES = (
    Signature(
        "CudaNotAvailable",
        r"not compiled with (CUDA|GPU)|installed CPU version PaddlePaddle|Cannot run operator on place"
        r"|CUDA driver version is insufficient|no kernel image is available|NVIDIA driver on your system is too old"
        r"|Unsupported GPU architecture|invalid device function|Cannot load cudnn shared library"
        r"|has no working code for this|third-party dynamic library \(lib(cu|nccl)",
        "cannot use CUDA",
        "use an image with a CUDA build, such as paddlepaddle-gpu, that fits the node's driver, and set trainer.gpu",
        final=True,
        # Frameworks follow these errors with advice.
        last_lines=10,
    ),
    Signature(
        "GpuNotVisible",
        r"no GPU detected|no CUDA-capable device|CUDA error\(100\)|No CUDA GPUs are available|Found no NVIDIA driver"
        r"|only supported with GPUs, no GPUs found|libcuda\.so\.1: cannot open"
        r"|GPU count is: 0\b|GPU number on your machine is 0\b",
        "sees no GPU",
        "check the job's gpu, the node's driver and the runtime class",
    ),
    Signature(
        "GpuOutOfMemory",
        r"Out of memory error on GPU|CUDA out of memory|cudaErrorMemoryAllocation|CUDA error\(2\)"
        r"|(?i:cuda (error|failure)).*out of memory|NPU out of memory|Device\(id:\d+\) memory isn't enough",
        "ran out of GPU memory",
        "lower the batch size",
    ),
    Signature(
        "DeviceError",
        r"uncorrectable (ECC|NVLink) error|fallen off the bus|GPU is lost|cudaErrorDevicesUnavailable"
        r"|busy or unavailable|CUDA error\((46|214|220|999)\)",
        "hit a device error",
        "have the node's GPUs checked",
    ),
    Signature(
        "TooFewDevices",
        r"invalid device ordinal|Duplicate GPU detected|Device id must be less than GPU count|Invalid CUDAPlace",
        "has no GPU of its own",
        "give each rank one, or choose the device by DEVICE_ID",
        foretold=True,
    ),
    Signature(
        "WrongFramework",
        r"environment variable (RANK|WORLD_SIZE|MASTER_\w+) expected, but not set|^KeyError: '(LOCAL_RANK|WORLD_SIZE)'"
        r"|Get hccl rank_table_file failed",
        "lacks its framework's variables",
        "set spec.framework to pytorch or mindspore",
        final=True,
    ),
    Signature(
        "SharedMemoryFull",
        r"(?i)insufficient shared (memory|storage)|out of shared memory|(/dev/shm|shared memory).*No space left"
        r"|Error while creating shared memory segment",
        "ran out of shared memory",
        _SHM_HINT,
        foretold=True,
    ),
    Signature(
        "LockedMemoryLimit",
        r"ibv_(reg_mr|create_cq|create_qp)\w* failed|RLIMIT_MEMLOCK",
        "could not lock memory for RDMA",
        "raise the container runtime's memlock limit, or run as root with IPC_LOCK through the template",
        foretold=True,
    ),
    Signature(
        "OutOfMemory",
        r"^[\w.]*MemoryError|std::bad_alloc|Cannot allocate memory|Fail to alloc memory|DefaultCPUAllocator: ",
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
        "install it with `submit --requirements requirements.txt` or `--pip NAME` (spec.requirements, spec.pip),"
        f" add it to the image, or {_CODE_HINT}",
        final=True,
    ),
    Signature(
        "FolderExists",
        r"^fatal: destination path .* already exists",
        "could not clone",
        "clone into another folder, or remove that one with `paddlecrew data rm -r`",
        final=True,
        last_lines=1,
    ),
    Signature("SyntaxError", r"^(Syntax|Indentation|Tab)Error\b", "has a syntax error", final=True),
    Signature(
        "CommandNotFound",
        r"not found$|No such file|can't open",
        "could not find its program",
        f"check the command and the image, or {_CODE_HINT}",
        final=True,
        exit_codes=(127,),
    ),
    Signature(
        "CommandNotFound",
        r"python[\d.]*: can't open file|^\S*sh: 0: (cannot|Can't) open",
        "could not find its script",
        f"check the command, or {_CODE_HINT}",
        final=True,
    ),
    # Not final: a file that another rank writes, or that a network volume shows late, is there the next time.
    Signature(
        "FileNotFound",
        r"^FileNotFoundError\b",
        "could not find a file",
        "correct the path, or stage the file with `paddlecrew data put`",
    ),
    DIVERGED,
    Signature(
        "HostnameUnresolved",
        r"Unable to find address for",
        "could not resolve its host's name, which gloo needs",
        "add the name to /etc/hosts, or to the pod's hostAliases",
    ),
    Signature(
        "NcclError",
        r"NCCL error|nccl\w+Error|Watchdog caught collective operation timeout",
        "lost its peers in NCCL",
        _PEER_HINT,
        echo=True,
    ),
    Signature(
        "HcclError",
        r"(?i)\bhccl\w*\b.{0,40}\b(error|failed)|\bEI000[26]\b",
        "lost its peers in HCCL",
        _PEER_HINT,
        echo=True,
    ),
    Signature(
        "RendezvousError",
        r"Dist(Network|Store)Error|Topology build timed out|number of timed out node|is timed out\. It may exit"
        r"|Failed to (connect to the meta server|register the compute graph node)"
        r"|Network \S+ cannot be connected|TCPStore timeouted",
        "lost the process where the ranks meet",
        _PEER_HINT,
        echo=True,
    ),
    Signature(
        "GlooError",
        r"gloo::\w*(Exception|NotMet)|gloo/transport|Connection closed by peer"
        r"|TCP (connection reset|receive error|send error)",
        "lost its peers",
        _PEER_HINT,
        echo=True,
    ),
)

SIGNAL_HINTS: dict[int, str] = {
    signal.SIGKILL: "if nobody killed it, it ran out of memory",
    signal.SIGBUS: _SHM_HINT,
    signal.SIGILL: "the node's CPU may lack AVX, which Paddle needs",
}
