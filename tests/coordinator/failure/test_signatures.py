# ruff: noqa: E501
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlecrew.coordinator.failure.diagnosis import diagnose
from paddlecrew.coordinator.status.indexes import format_indexes, parse_indexes
from paddlecrew.coordinator.text import head, stored_size, tail

TRACEBACK = "Traceback (most recent call last):\n  File 'train.py', line 1\n"


@pytest.mark.parametrize(
    ("code", "log", "reason", "final"),
    [
        (1, "MemoryError:\nResourceExhaustedError:\nOut of memory error on GPU 0. Cannot allocate 2GB", "GpuOutOfMemory", False),
        (1, TRACEBACK + "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 8 TiB", "OutOfMemory", False),
        (134, "terminate called after throwing an instance of 'std::bad_alloc'", "OutOfMemory", False),
        (1, "ERROR: Unexpected BUS error encountered in DataLoader worker. This might be caused by insufficient shared memory (shm)", "SharedMemoryFull", False),
        (1, "ValueError: The device should not be 'gpu', since PaddlePaddle is not compiled with CUDA", "CudaNotAvailable", True),
        (1, "OSError: (External) CUDA error(214), uncorrectable ECC error encountered.", "DeviceError", False),
        (1, "NCCL WARN Call to ibv_reg_mr failed\nNCCL error(2), unhandled system error", "LockedMemoryLimit", False),
        (1, "OSError: (External) NCCL error(6), remote process exited", "NcclError", False),
        (134, "what(): [gloo/transport/tcp/pair.cc:598] Connection closed by peer", "GlooError", False),
        (1, TRACEBACK + "OSError: [Errno 28] No space left on device", "DiskFull", False),
        (1, TRACEBACK + "OSError: [Errno 30] Read-only file system: '/imagenet/x'", "VolumeNotWritable", False),
        (1, TRACEBACK + "ModuleNotFoundError: No module named 'cv2'", "ImportError", True),
        (1, "  File 'train.py', line 1\nSyntaxError: invalid syntax", "SyntaxError", True),
        (1, "[rank1]: Traceback (most recent call last):\n[rank1]: ModuleNotFoundError: No module named 'cv2'", "ImportError", True),
        (1, "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "GpuOutOfMemory", False),
        (1, "[rank1]: torch.AcceleratorError: CUDA error: invalid device ordinal\n[rank1]: Compile with `TORCH_USE_CUDA_DSA`", "TooFewDevices", False),
        (1, "torch.distributed.DistBackendError: NCCL error in: x.cpp\nLast error:\nDuplicate GPU detected : rank 0 and rank 1", "TooFewDevices", False),
        (1, "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.", "RendezvousError", False),
        (1, "ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK expected, but not set", "WrongFramework", True),
        (1, TRACEBACK + "OSError: [Errno 28] No space left on device\nE0102 08:48:36.844000 85 torch/distributed/elastic/multiprocessing/api.py:9] failed\n" + TRACEBACK + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:", "DiskFull", False),
        (1, "RuntimeError: The total number of timed out node is 1. Timed out node list is: [const vector]{1}", "RendezvousError", False),
        (1, "RuntimeError: Call HcclCommInitClusterInfo failed\nEI0006: Getting socket times out.", "HcclError", False),
        (127, "sh: 1: pyhton: not found", "CommandNotFound", True),
        (2, "python3: can't open file '/train.py': [Errno 2] No such file or directory", "CommandNotFound", True),
        (1, TRACEBACK + "FloatingPointError: the loss is NaN", "LossNotFinite", False),
        (1, TRACEBACK + "KeyError: 'label'", "PythonException", False),
        (1, "RuntimeError: [gloo/transport/tcp/device.cc:184] Unable to find address for: laptop", "HostnameUnresolved", False),
        (1, "RuntimeError: Unsupported GPU architecture", "CudaNotAvailable", True),
        (1, "RuntimeError: (PreconditionNotMet) The third-party dynamic library (libnccl.so) that Paddle depends on is not configured correctly.\n" + "advice\n" * 5, "CudaNotAvailable", True),
        (1, "RuntimeError: CUDA error: no kernel image is available for execution on the device\n" + "advice\n" * 3, "CudaNotAvailable", True),
        (1, TRACEBACK + "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory", "GpuNotVisible", False),
        (255, "E0102 place.cc:341] Invalid CUDAPlace(2), must inside [0, 2), because GPU number on your machine is 2", "TooFewDevices", False),
        (1, "ValueError: (InvalidArgument) Device id must be less than GPU count, but received id is: 0. GPU count is: 0.", "GpuNotVisible", False),
        (1, "NCCL WARN Duplicate GPU detected : rank 0 and rank 1\nOSError: (External) NCCL error(5), invalid usage", "TooFewDevices", False),
        (1, "NCCL WARN Cuda failure 'out of memory'\nFailed, NCCL error a.cc:660 'unhandled cuda error'", "GpuOutOfMemory", False),
        (1, "OSError: (InvalidArgument) Network 10.0.0.1:20001 cannot be connected.", "RendezvousError", False),
        (1, TRACEBACK + "FileNotFoundError: [Errno 2] No such file or directory: '/data/x'", "FileNotFound", False),
        (139, "step 5", "KilledBySignal", False),
        (3, "model not found", "NonZeroExit", False),
        # What was caught, or only mentioned, earlier is not the cause.
        (1, "ImportError: optional\n" + TRACEBACK + "KeyError: 'label'", "PythonException", False),
        (1, "ImportError: optional\nKeyError: 'label'", "PythonException", False),
        (1, "upload: Connection reset by peer, trying again\n" + TRACEBACK + "KeyError: 'label'", "PythonException", False),
        (134, "best loss: inf\nterminate called after throwing an instance of 'gloo::IoException'", "GlooError", False),
        (1, "[Errno 13] Permission denied: '/.cache'\n" + TRACEBACK + "ModuleNotFoundError: No module named 'a'", "ImportError", True),
        (139, "Warning: No module named 'apex'\nstep 1", "KilledBySignal", False),
        (1, TRACEBACK + "ConnectionResetError: [Errno 104] Connection reset by peer", "PythonException", False),
        (1, "RuntimeError: (Unavailable) Cannot use GPU because there is no GPU detected on your machine.", "GpuNotVisible", False),
        (137, "No space left on device", "KilledBySignal", False),
    ],
)  # fmt: skip
def test_a_failure_gets_its_reason(code, log, reason, final):
    signature, what = diagnose(code, log)
    assert (signature.reason, signature.final) == (reason, final)
    assert f"exit code {code}" in what


@pytest.mark.parametrize("seen_signal", [None, 0])
def test_a_code_that_no_fatal_signal_gives_keeps_its_exception(seen_signal):
    for code in [128, *range(145, 151), 151, 156, *range(160, 256)]:
        signature, what = diagnose(code, TRACEBACK + "KeyError: 'label'", seen_signal=seen_signal)
        assert (signature.reason, what) == (
            "PythonException",
            f"raised an exception (exit code {code}): KeyError: 'label'",
        )
        assert diagnose(code, "", seen_signal=seen_signal)[0].reason == "NonZeroExit"


@pytest.mark.parametrize(
    ("code", "log", "seen_signal", "words"),
    [
        (139, "step 5", 11, "was killed by SIGSEGV (exit code 139)"),
        (168, "step 5", 40, "was killed by signal 40 (exit code 168)"),
        (139, "step 5", 0, "seems to have been killed by SIGSEGV"),
        (137, TRACEBACK + "KeyError: 'a'\nrun.sh: line 2: 7 Killed python train.py", 0, "seems to have been killed by SIGKILL"),
        (137, TRACEBACK + "KeyError: 'a'\ngiving up", 0, "raised an exception (exit code 137): KeyError: 'a'"),
        (139, TRACEBACK + "KeyError: 'a'", None, "was killed by SIGSEGV (exit code 139): KeyError: 'a'"),
    ],
)  # fmt: skip
def test_a_signal_is_told_from_an_exit_with_its_code(code, log, seen_signal, words):
    assert diagnose(code, log, seen_signal=seen_signal)[1].startswith(words)


@given(st.integers(0, 255), st.text())
def test_any_output_gets_a_short_diagnosis(code, log):
    assert 0 < len(diagnose(code, log * 50)[1]) < 450


@given(st.text(), st.integers(16, 200))
def test_clipped_text_fits_and_holds_no_control_characters(text, size):
    for clipped in (head(text * 9, size), tail(text * 9, size)):
        assert stored_size(clipped) <= size
        assert not set(clipped) & {"\x1b", "\x00", "\r"}


@given(st.sets(st.integers(0, 40)))
def test_indexes_come_back_as_they_went_in(indexes):
    assert parse_indexes(format_indexes(indexes)) == sorted(indexes)


def test_a_long_line_is_cut_at_a_word_and_shows_that():
    _, what = diagnose(1, "torch.OutOfMemoryError: CUDA out of memory. " + "It has 518.00 MiB in use. " * 20)
    assert what.endswith(" in use. It has 518.00 MiB in use. It has 518.00 MiB in ...; lower the batch size")
