"""Writing a file whole or not at all."""

import errno
import os
import shutil
import stat
import sys
from pathlib import Path

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file so that a failure part-way leaves an existing one as it was.

    It follows a symbolic link. It refuses a read-only file, and whatever is not an ordinary file.
    """
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the folder {target.parent} does not exist: create it first")
    if os.path.lexists(target):
        _check_replaceable(target, os.fspath(path))
    try:
        _write_a_draft_and_rename(target, content)
    except OSError as error:
        reason = error.strerror or str(error)
        if sys.platform == "win32" and isinstance(error, PermissionError) and target.exists():
            reason += "; if another program has the file open, close it there"
        # The original error names the draft, which the user has never heard of.
        raise OSError(error.errno, reason, os.fspath(path)) from None


def _check_replaceable(target: Path, name: str) -> None:
    """Renaming needs only the folder's permission, so it would replace anything at all."""
    mode = target.stat().st_mode
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(f"{name} is a folder: give the name of a file")
    if not stat.S_ISREG(mode):
        raise OSError(f"{name} is a pipe, a socket or a device: give the name of an ordinary file")
    # os.access alone lets the superuser write to any file.
    if not (mode & _WRITABLE and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", name)


def _write_a_draft_and_rename(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
