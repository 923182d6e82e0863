"""CPUs, GPUs and their links, and the one model of how long work takes on them."""

from hloopt.machine.base import Bound, Link, Machine, Time, Tuning
from hloopt.machine.catalog import DEFAULT_GPU, GPUS, find_gpu
from hloopt.machine.cpu import Cpu, host_cpu
from hloopt.machine.cpu_dots import (
    TILE_ROWS,
    has_minor_columns,
    suits_a_cpu_kernel,
    suits_direct_convolution,
    suits_inner_products,
    suits_register_tiles,
)
from hloopt.machine.estimates import Estimate, OpEstimate, estimate
from hloopt.machine.gpu import COLUMNS_PER_BLOCK, THREADS, Gpu
from hloopt.machine.gpu_attention import attention_tiles
from hloopt.machine.gpu_dots import suits_cublas, suits_tiles
from hloopt.machine.gpu_kernels import kernel_work
from hloopt.machine.timing import Work, time_of
from hloopt.machine.work import DIVISIONS, work_of

__all__ = [
    "COLUMNS_PER_BLOCK",
    "DEFAULT_GPU",
    "DIVISIONS",
    "GPUS",
    "THREADS",
    "TILE_ROWS",
    "Bound",
    "Cpu",
    "Estimate",
    "Gpu",
    "Link",
    "Machine",
    "OpEstimate",
    "Time",
    "Tuning",
    "Work",
    "attention_tiles",
    "estimate",
    "find_gpu",
    "has_minor_columns",
    "host_cpu",
    "kernel_work",
    "suits_a_cpu_kernel",
    "suits_cublas",
    "suits_direct_convolution",
    "suits_inner_products",
    "suits_register_tiles",
    "suits_tiles",
    "time_of",
    "work_of",
]
