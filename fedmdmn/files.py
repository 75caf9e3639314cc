"""Write files so that a crash leaves the old content or the new, never a part."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fedmdmn.errors import UserError


def partial_of(path: Path) -> Path:
    """Where `path` is written before it takes its name."""
    return path.with_name(f".{path.name}.fedmdmn-partial")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` in one step, once it is whole."""
    partial = partial_of(path)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` with `content` in one step."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_secret(path: Path, content: bytes | str) -> None:
    """As `write_atomically`, for its owner's eyes only, in a folder that is so too."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial_of(path).touch(mode=0o600)
    write_atomically(path, content)


def secret_in(path: Path, new: Callable[[], bytes]) -> bytes:
    """A key's file, which is made at the first need."""
    if not path.exists():
        write_secret(path, new())
    return path.read_bytes()


def new_file(path: Path, mend: str = "Choose another --out, or delete it.") -> Path:
    """For a command that writes one file: `path`, if nothing has that name."""
    if os.path.lexists(path):
        raise UserError(f"{path}: this file exists. {mend}")
    return path


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a CSV cell as a formula. Numbers are left alone."""
    if not cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return cell
    try:
        float(cell)
    except ValueError:
        return f"'{cell}"
    return cell
