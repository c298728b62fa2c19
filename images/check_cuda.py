"""Run in the default GPU image: Paddle finds each CUDA library that it opens by name. Needs no GPU."""

import ctypes
from pathlib import Path

import paddle

assert paddle.is_compiled_with_cuda()
assert paddle.version.cuda() == "11.8", paddle.version.cuda()
package = Path(paddle.__file__).parent
phi = ctypes.CDLL(package / "libs/libphi.so")


def open_as_paddle_does(name: str) -> ctypes.CDLL:
    function = f"Get{name}DsoHandle"
    loader = phi[f"_ZN3phi7dynload{len(function)}{function}Ev"]
    loader.restype = ctypes.c_void_p
    handle = loader()
    assert handle, f"Paddle cannot open {name}"
    return ctypes.CDLL(name, handle=handle)


# Paddle's other loaders are for the driver, which the node supplies, and for TensorRT and cuSPARSELt.
NAMES = "Cublas CublasLt CUDNN CUFFT CUPTI Curand Cusolver Cusparse NCCL Nvjpeg NVRTC Nvtx WarpCTC FlashAttn"
libraries = {name: open_as_paddle_does(name) for name in NAMES.split()}

cudnn = libraries["CUDNN"].cudnnGetVersion()
assert cudnn // 1000 == 8, cudnn
nccl = ctypes.c_int()
assert libraries["NCCL"].ncclGetVersion(ctypes.byref(nccl)) == 0
print(f"Paddle {paddle.__version__} opens {len(libraries)} libraries, with cuDNN {cudnn} and NCCL {nccl.value}")
