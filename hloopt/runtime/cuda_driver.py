"""NVIDIA's driver API through cuda-bindings, with its error codes as exceptions."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from hloopt.ir import HloError, UnsupportedError
from hloopt.ir.wording import installing

NO_GPU = "the NVIDIA driver finds no GPU; cuda-sim needs none"
_EXPLANATIONS = {
    # `api` has initialised the driver by then, so this is the only way to get it.
    "CUDA_ERROR_NOT_INITIALIZED": "a forked process cannot use its parent's GPU; use spawn",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the driver is too old for this PTX: update it",
}


class CudaError(HloError):
    def __init__(self, function: str, code: str) -> None:
        self.code = code
        self.reason = f"{code} ({_EXPLANATIONS[code]})" if code in _EXPLANATIONS else code
        super().__init__(f"{function} failed with {self.reason}")


@cache
def api() -> Any:
    """The module `cuda.bindings.driver`, initialised."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise UnsupportedError(
            f"running on cuda needs its bindings; {installing('cuda')}"
        ) from None
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        raise UnsupportedError("no NVIDIA driver is installed; cuda-sim needs none") from None
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise UnsupportedError(NO_GPU)
    if status:
        raise UnsupportedError(f"the NVIDIA driver cannot start: {status.name}")
    return driver


def call(function: str, *arguments: Any) -> Any:
    """The first thing that the function gives besides its status, if any."""
    try:
        status, *results = getattr(api(), function)(*arguments)
    except RuntimeError as error:
        advice = "update it, or run `pip install 'cuda-bindings<13'`"
        message = f"the NVIDIA driver is older than cuda-bindings ({error}): {advice}"
        raise UnsupportedError(message) from None
    if status:
        raise CudaError(function, status.name)
    return results[0] if results else None


class Context:
    """A device's primary context, which cuBLAS and other users of the GPU share."""

    def __init__(self, device: Any) -> None:
        self._handle = call("cuDevicePrimaryCtxRetain", device)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Each thread has its own current context, and gets back the one it had."""
        call("cuCtxPushCurrent", self._handle)
        try:
            yield
        finally:
            api().cuCtxPopCurrent()

    def call(self, function: str, *arguments: Any) -> Any:
        with self.current():
            return call(function, *arguments)

    def release(self, function: str, handle: Any, *, after_all_work: bool = False) -> None:
        """After a fault every call fails, and the fault has been reported already."""
        with suppress(CudaError), self.current():
            if after_all_work:
                call("cuCtxSynchronize")
            call(function, handle)


class Resource:
    """A handle of the driver's, which is released when the last reference to this goes."""

    def __init__(
        self, context: Context, handle: Any, releaser: str, *, after_all_work: bool = False
    ) -> None:
        self.handle = handle
        release = partial(context.release, releaser, handle, after_all_work=after_all_work)
        weakref.finalize(self, release).atexit = False
