"""Writes files so that a failure leaves the earlier one whole, and no litter once the next is written.

A file is written in a scratch folder beside its target, since a library that writes it may make temporary
files of its own. The writer holds a lock there, which the system releases however the process ends.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_SCRATCH_NAME = re.compile(r"\.branchwise-[0-9a-f]{32}\.partial")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of a new, empty file, which takes the given name once the block has written it."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} exists and is not a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    _remove_abandoned(target.parent)
    with _scratch_folder(target.parent) as scratch:
        partial = scratch / "contents"
        partial.touch(exist_ok=False)
        mode = (target if target.exists() else partial).stat().st_mode
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.chmod(mode)
        partial.replace(target)


def _open_lock(scratch: Path) -> BinaryIO:
    return os.fdopen(os.open(scratch / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "rb")


def _take(lock: BinaryIO, scratch: Path) -> bool:
    """Try to become a folder's one owner. An `OSError` means that its file system has no locks."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last owner may have removed the file since it was opened.
        return os.path.samestat(os.fstat(lock.fileno()), (scratch / "lock").stat())
    except (BlockingIOError, FileNotFoundError):
        return False


@contextlib.contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    while True:  # Until it is locked, another save may take the folder for abandoned.
        scratch = parent / f".branchwise-{os.urandom(16).hex()}.partial"
        scratch.mkdir()
        try:
            with contextlib.ExitStack() as stack:
                try:
                    is_ours = _take(stack.enter_context(_open_lock(scratch)), scratch)
                except FileNotFoundError:
                    is_ours = False
                except OSError:  # Then no other save can take it either.
                    is_ours = True
                if is_ours:
                    yield scratch
                    return
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Remove the scratch folders of saves that were killed, as far as permissions allow."""
    try:
        names = os.listdir(parent)  # noqa: PTH208  (Paths are slow to make for a large folder.)
    except OSError:
        return
    for name in filter(_SCRATCH_NAME.fullmatch, names):
        scratch = parent / name
        if scratch.is_symlink():
            continue
        with contextlib.suppress(OSError), _open_lock(scratch) as lock:
            if _take(lock, scratch):
                shutil.rmtree(scratch)
