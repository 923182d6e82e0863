"""Dots by cuBLAS."""

import ctypes
import weakref
from contextlib import suppress
from ctypes import c_int, c_longlong, c_void_p
from functools import cache

import numpy as np

from hloopt.ir import ElementType, HloError, UnsupportedError
from hloopt.ir.wording import installing
from hloopt.runtime.cuda_driver import Context, Resource
from hloopt.runtime.gpu import Gemm

_DATA_TYPES = {
    ElementType.F32: 0,
    ElementType.F64: 1,
    ElementType.F16: 2,
    ElementType.C64: 4,
    ElementType.C128: 5,
    ElementType.BF16: 14,
}
_COMPUTE_32F, _COMPUTE_64F = 68, 70
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_LARGEST_INT = 2**31 - 1

_MATRICES = c_void_p, c_int, c_int, c_longlong  # address, type, leading dimension, stride
_SIGNATURES = {
    "cublasCreate_v2": (c_void_p,),
    "cublasDestroy_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasGemmStridedBatchedEx": (
        *(c_void_p, c_int, c_int),  # handle, transa, transb
        *(c_int, c_int, c_int),  # m, n, k
        *(c_void_p, *_MATRICES, *_MATRICES),  # alpha, A, B
        *(c_void_p, *_MATRICES),  # beta, C
        *(c_int, c_int, c_int),  # batch, compute type, algorithm
    ),
}


@cache
def _library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, RuntimeError, OSError) as error:
        raise UnsupportedError(f"a dot needs cuBLAS; {installing('cuda')}") from error
    for name, types in _SIGNATURES.items():
        getattr(library, name).argtypes = types
    library.cublasGetStatusName.restype = ctypes.c_char_p
    return library


def _call(context: Context, function: str, *arguments: object) -> None:
    with context.current():
        if status := getattr(_library(), function)(*arguments):
            name = _library().cublasGetStatusName(status).decode()
            raise HloError(f"{function} failed with {name}")


def _destroy(context: Context, handle: c_void_p, stream: Resource) -> None:
    """`stream` is here so that it outlives the handle, which refers to it."""
    with suppress(HloError):
        _call(context, "cublasDestroy_v2", handle)


class Blas:
    """A handle for one stream, so that no two streams share its workspace."""

    def __init__(self, context: Context, stream: Resource) -> None:
        self._context, self._handle = context, c_void_p()
        _call(context, "cublasCreate_v2", ctypes.byref(self._handle))
        weakref.finalize(self, _destroy, context, self._handle, stream).atexit = False
        _call(context, "cublasSetStream_v2", self._handle, int(stream.handle))
        # By default the partial sums of an f16 or bf16 dot may be rounded to its type.
        _call(context, "cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)

    def gemm(self, gemm: Gemm, a: int, b: int, c: int) -> None:
        sizes = gemm.m, gemm.n, gemm.k
        if max(*sizes, gemm.batch, gemm.a.leading, gemm.b.leading, gemm.c.leading) > _LARGEST_INT:
            raise UnsupportedError("cuBLAS takes matrices with fewer than 2^31 rows and columns")
        result = gemm.result_type
        is_double = result in (ElementType.F64, ElementType.C128)
        # Alpha and beta have the type of the sums. They are read before the call returns.
        scale = result if is_double or result.is_complex else ElementType.F32
        alpha, beta = np.ones(1, scale.dtype), np.zeros(1, scale.dtype)
        operand = _DATA_TYPES[gemm.operand_type]
        _call(
            self._context,
            "cublasGemmStridedBatchedEx",
            *(self._handle, gemm.a.is_transposed, gemm.b.is_transposed, *sizes),
            alpha.ctypes.data,
            *(a, operand, gemm.a.leading, gemm.a.stride),
            *(b, operand, gemm.b.leading, gemm.b.stride),
            beta.ctypes.data,
            *(c, _DATA_TYPES[result], gemm.c.leading, gemm.c.stride),
            *(gemm.batch, _COMPUTE_64F if is_double else _COMPUTE_32F, _DEFAULT_ALGORITHM),
        )
