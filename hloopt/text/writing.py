"""Writing a file so that it appears whole or not at all."""

import errno
import os
from pathlib import Path


def write_whole(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device cannot be replaced
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def require_writable_folder(folder: Path) -> None:
    """Fail now, rather than after a long compilation. The folder need not exist yet."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(nearest))
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(nearest.resolve()))


def _replace(target: Path, data: bytes) -> None:
    """A file that is there keeps its permissions, and a read-only one its contents too."""
    partial = target.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        partial.touch()
        if target.exists():
            if not os.access(target, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            partial.chmod(target.stat().st_mode)
        partial.write_bytes(data)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
