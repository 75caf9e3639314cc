"""The folder in which a real site or a coordinator keeps its keys."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fedmdmn.errors import UserError

MARK = ".fedmdmn-state"


@contextmanager
def state_in(folder: Path, whose: str) -> Iterator[None]:
    """Hold the folder against other commands. What is written meanwhile is its owner's alone."""
    if folder.exists() and not (folder / MARK).exists() and any(folder.iterdir()):
        raise UserError(f"{folder}: this folder has other files. Give the {whose} its own state.")
    before = os.umask(0o077)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / MARK).touch()
        try:
            held = FileLock(folder / "lock", mode=0o600).acquire(blocking=False)
        except Timeout:
            raise UserError(f"{folder}: another {whose} is using this state. Stop it.") from None
        with held:
            yield
    finally:
        os.umask(before)
