"""A folder that keeps a list of the files that fedmdmn wrote in it."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fedmdmn.errors import RunError, UserError
from fedmdmn.files import partial_of, write_atomically
from fedmdmn.folders import unlisted

LIST, LOCK = ".fedmdmn", ".fedmdmn-lock"


class Folder:
    """Where a command writes. `kind` is what it holds, such as "run".

        with Folder(out, "run").held() as folder:
            folder.write("result.json", text)
            write_csv(folder.file("predictions.csv"), rows)

    A name is listed before its file is made, so the list is right after a kill at any moment. A
    file that is not listed is the user's, and is never replaced or removed.
    """

    def __init__(self, path: Path, kind: str) -> None:
        """Refuse a folder that holds something else. Nothing is written yet."""
        self.path, self.kind = path, kind
        self._heading = f"fedmdmn wrote these files of a {kind}:"
        if os.path.lexists(path) and not path.is_dir():
            raise UserError(f"{path}: this is a file. Give --out a new folder.")
        if not (self._lines() or unlisted.files(path, kind) or self.looks_empty()):
            raise self.refusal()

    def refusal(self) -> UserError:
        what = f"this folder is not empty, and holds no {self.kind}"
        return UserError(f"{self.path}: {what}. Choose another --out.")

    def looks_empty(self) -> bool:
        return all(file.name.startswith(".") for file in self.path.glob("*"))

    def _lines(self) -> list[str]:
        """The list, if the folder has one of this kind: +NAME once written, -NAME once removed."""
        file = self.path / LIST
        lines = file.read_text("utf-8", "replace").splitlines() if file.is_file() else []
        return lines if lines[:1] == [self._heading] else []

    def _listed(self) -> list[str]:
        if not (lines := self._lines()):
            return unlisted.files(self.path, self.kind)
        latest = {line[1:]: line[:1] for line in lines[1:]}
        return [name for name, sign in latest.items() if sign == "+"]

    def _inside(self, name: str) -> bool:
        """A folder may have come from anyone, and its list must not lead out of it."""
        return self.path.resolve() in (self.path / name).resolve().parents

    def _note(self, line: str) -> None:
        if not self._lines():
            self.path.mkdir(parents=True, exist_ok=True)
            inherited = (f"+{name}" for name in self._listed())
            write_atomically(self.path / LIST, "\n".join([self._heading, *inherited]))
        with (self.path / LIST).open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")  # a line that a full disk cut short does not spoil the next

    def names(self) -> list[str]:
        """Our files that are there now."""
        return [name for name in self._listed() if os.path.lexists(self.path / name)]

    def file(self, name: str) -> Path:
        """The path at which to write `name`, which is ours from now on."""
        path = self.path / name
        listed = name in self._listed()
        if not listed and os.path.lexists(path):
            raise UserError(
                f"{path}: fedmdmn did not write this, and needs the name. Move it away."
            )
        if not (listed and self._lines()):
            self._note(f"+{name}")
        path.parent.mkdir(exist_ok=True)
        return path

    def write(self, name: str, content: bytes | str) -> Path:
        write_atomically(path := self.file(name), content)
        return path

    def remove(self, *names: str) -> None:
        """Delete those of these files, or folders, that are ours."""
        listed = self._listed()
        for name in (name for name in names if name in listed and self._inside(name)):
            path = self.path / name
            if not self._lines():
                self._note(f"+{name}")  # while the files that prove the folder ours are all there
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
            partial_of(path).unlink(missing_ok=True)
            self._note(f"-{name}")

    def clear(self, but: Collection[str] = ()) -> None:
        self.remove(*(name for name in self._listed() if name not in but))

    def mark(self) -> None:
        """Make the folder ours before it has a file, as when it will hold other folders."""
        if not self._lines():
            self._note("")

    @contextmanager
    def held(self, again: str = "give the same command again") -> Iterator["Folder"]:
        """Make the folder, and keep other commands out. If nothing is written, it goes again.

        A failure of the disk becomes a `RunError`, which ends with what to do: `again`.
        """
        new = not self.path.exists()
        lock = FileLock(self.path / LOCK, blocking=False)  # it ends with its process, however
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"{self.path}: another run is writing here. Wait, or choose another --out."
            ) from None
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}. Choose another --out.") from error
        try:
            yield self
        except OSError as error:
            raise RunError(
                f"{error.filename or self.path}: {error.strerror or error}. Once that is mended, "
                f"{again}."
            ) from error
        finally:
            lock.release()  # its file stays, so that every command locks the same one
            if not (self.path / LIST).exists():
                with suppress(OSError):  # another command has come in
                    (self.path / LOCK).unlink(missing_ok=True)
                    if new:
                        self.path.rmdir()
