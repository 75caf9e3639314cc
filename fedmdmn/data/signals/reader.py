"""Recordings in folders: `<site>/<class>/*`, or `<site>/*` with spans or with no labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from fedmdmn.data.reader import MAX_SITES, Rows, Summary
from fedmdmn.data.signals.folders import recordings_in, visible
from fedmdmn.data.signals.recordings import SUFFIXES, open_recording
from fedmdmn.data.signals.spans import read_spans, spans_file
from fedmdmn.data.signals.spec import WindowSpec
from fedmdmn.data.signals.window_reader import WindowedReader
from fedmdmn.data.signals.windows import Take
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.scenario import ScenarioPath

LAYOUT = (
    "Lay recordings out as <site>/<class>/<file>, or as <site>/<file> if they have no labels or a "
    "table of spans beside them."
)


class SignalsSpec(WindowSpec):
    path: ScenarioPath


class SignalsReader(WindowedReader[SignalsSpec]):
    Spec = SignalsSpec

    def site_names(self) -> list[str]:
        return list(self._folders)

    def takes(self, site: str) -> Iterator[Take]:
        folder, spec = self._folders[site], self.spec
        tables = _spans_files(folder)
        for file in _in_label_free_order(recordings_in(folder)):
            name = file.relative_to(folder)
            *classes, _ = name.parts
            if len(classes) > 1:
                raise UserError(f"{file}: is nested too deep. {LAYOUT}")
            stretches = open_recording(file, spec.channels, spec.rate, spec.rate)
            if table := tables.get(file):
                yield Take(name.as_posix(), stretches, read_spans(table, stretches[-1].end))
            else:
                yield Take(name.as_posix(), stretches, "".join(classes).strip())

    def summarise(self, site: str, rows: Rows) -> Summary:
        summary, folder = super().summarise(site, rows), self._folders[site]
        notices, tables, top = list(summary.notices), _spans_files(folder), visible(folder)
        files = {file for entry in top for file in (visible(entry) if entry.is_dir() else [entry])}
        suffixes = {file.suffix.lower() for file in files - set(tables.values()) if file.is_file()}
        if skipped := suffixes - set(SUFFIXES):
            kinds = listing(sorted(suffix or "no suffix" for suffix in skipped))
            message = f"only npz, EDF, BDF and their tables of spans are read; skipped: {kinds}."
            notices.append(Notice(site, "skipped-files", message))
        if any(tables.values()) and (bare := sum(table is None for table in tables.values())):
            message = f"no table of spans is named after {bare} of its recordings."
            notices.append(Notice(site, "no-spans", message))
        return replace(summary, notices=notices)

    @cached_property
    def _folders(self) -> dict[str, Path]:
        path = self.spec.path
        entries = visible(path)
        for entry in entries:
            if entry.is_file() and entry.suffix.lower() in SUFFIXES:
                raise UserError(f"{entry}: belongs to no site. {LAYOUT}")
        folders = [entry for entry in entries if entry.is_dir()]
        if not 0 < len(folders) <= MAX_SITES:
            raise UserError(f"{path}: has {len(folders)} sites; give 1 to {MAX_SITES:,}. {LAYOUT}")
        seen: dict[str, Path] = {}
        for folder in folders:
            if (twin := seen.setdefault(folder.name.strip().casefold(), folder)) != folder:
                raise UserError(
                    f'{path}: "{twin.name}" and "{folder.name}" look like one site. Merge the '
                    "folders, or rename one."
                )
        return {folder.name.strip(): folder for folder in folders}


def _spans_files(folder: Path) -> dict[Path, Path | None]:
    """Each recording that lies directly in a site's folder, and its table of spans."""
    files = visible(folder)
    others = [file for file in files if file.suffix.lower() not in SUFFIXES]
    return {file: spans_file(file, others) for file in files if file.suffix.lower() in SUFFIXES}


def _in_label_free_order(files: list[Path]) -> list[Path]:
    """By name, then content, so that moving a file to another class moves no row."""
    names = Counter(file.name for file in files)

    def key(file: Path) -> tuple[str, bytes]:
        try:
            return file.name, sha256(file.read_bytes() if names[file.name] > 1 else b"").digest()
        except OSError as error:
            raise UserError(f"{file}: cannot read this file: {error.strerror}.") from error

    return sorted(files, key=key)
