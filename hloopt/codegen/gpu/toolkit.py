"""Finding NVIDIA's libdevice and ptxas."""

import importlib.util
import os
import shutil
from pathlib import Path

from hloopt.ir import HloError, UnsupportedError
from hloopt.ir.wording import installing

_LIBDEVICE = Path("nvvm", "libdevice", "libdevice.10.bc")


def _homes() -> list[Path]:
    """The `cuda` extra, then the CUDA installation."""
    wheels = importlib.util.find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or ()
    named = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    extra = (Path(folder, "cuda_nvcc") for folder in folders)
    return [*extra, *map(Path, named), Path("/usr/local/cuda")]


def find_libdevice(data_dir: str | None) -> Path:
    if data_dir:
        if not (file := data_dir / _LIBDEVICE).is_file():
            raise HloError(f"the CUDA data directory {data_dir} has no {_LIBDEVICE}")
        return file
    for home in _homes():
        if (file := home / _LIBDEVICE).is_file():
            return file
    raise UnsupportedError(
        "this module's maths needs NVIDIA's libdevice: give a CUDA installation as "
        f"--xla_gpu_cuda_data_dir or CUDA_HOME, or {installing('cuda')}"
    )


def find_ptxas(data_dir: str | None) -> str | None:
    homes = [Path(data_dir), *_homes()] if data_dir else _homes()
    folders = os.pathsep.join(str(home / "bin") for home in homes)
    return shutil.which("ptxas", path=folders) or shutil.which("ptxas")
