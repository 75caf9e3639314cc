"""Which files under a folder are recordings, and whose."""

from collections.abc import Collection, Mapping
from pathlib import Path

from fedmdmn.data.signals.recordings import SUFFIXES
from fedmdmn.errors import UserError


def visible(folder: Path) -> list[Path]:
    """A folder's entries, less those that operating systems hide there."""
    try:
        return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise UserError(f"{folder}: cannot list this folder: {error.strerror}.") from error


def recordings_in(folder: Path) -> list[Path]:
    """The recordings in a folder and up to three folders below it; there must be some."""
    level, files = [folder], []
    for _ in range(4):
        entries = [entry for parent in level for entry in visible(parent)]
        level = [entry for entry in entries if entry.is_dir()]
        files += [e for e in entries if e.suffix.lower() in SUFFIXES and not e.is_dir()]
    if not files:
        raise UserError(f"{folder}: holds no recordings. Put .npz, .edf or .bdf files in it.")
    return files


def by_site(
    path: Path, sites: Mapping[str, str], classes: Collection[str]
) -> dict[str | None, list[Path]]:
    """New recordings by the site that their folder names. Both sets of names are in lower case."""
    home = (path if path.is_dir() else path.parent).resolve()
    if home.name.strip().casefold() in classes:
        home = home.parent
    found: dict[str | None, list[Path]] = {}
    for file in recordings_in(path) if path.is_dir() else [path]:
        folders = [folder.strip() for folder in file.relative_to(path).parts[:-1]]
        if folders and folders[-1].casefold() in classes:
            folders.pop()
        name = folders[0] if folders else home.name.strip()
        site = sites.get(name.casefold(), name if folders else None)
        found.setdefault(site, []).append(file)
    return found
