"""Which files are tables, and which library reads each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fedmdmn.data.reader import MAX_SITES
from fedmdmn.data.tables.delimited import read_delimited
from fedmdmn.data.tables.header import Wanted, column_names
from fedmdmn.data.tables.sheet import Sheet, sheet_of
from fedmdmn.errors import UserError, listing
from fedmdmn.names import fold

_DELIMITED = (".csv", ".tsv", ".tab", ".data")
_WORKBOOKS = (".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
_EXPORTS = (*_DELIMITED, ".parquet", ".xlsx")
SUFFIXES = (*_EXPORTS, *_WORKBOOKS, *_STATISTICAL, ".txt")
_OTHER_DATA = (
    *(".txt", ".dat", ".rds", ".rda", ".rdata", ".por", ".json", ".jsonl", ".xml", ".feather"),
    *(".arrow", ".pkl", ".npz", ".mat", ".h5", ".db", ".sqlite", ".dbf", ".mdb", ".accdb"),
    *(".numbers", ".gz", ".bz2", ".xz", ".zip", ".7z"),
)
_NOTES = ("readme", "licen", "note", "change", "codebook", "dictionary")


def read_sheet(
    path: Path,
    wanted: Wanted,
    *,
    header: Sequence[str] | None = None,
    encoding: str = "utf-8",
    tab: str | None = None,
    new: bool = False,
) -> Sheet:
    """Read a table. `header` is for a text file that has none; `tab` names a workbook's sheet.

    Among `new` rows, which are to be predicted, a bad one is left to `Sheet.faults`.
    """
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UserError(f"{path}: no such file. A scenario's paths are relative to the scenario.")
    if suffix not in SUFFIXES:
        raise UserError(f"{path}: not a kind of table that can be read: {listing(SUFFIXES, 24)}.")
    try:
        if suffix == ".parquet":
            sheet = _read_parquet(path, wanted)
        elif suffix in (".xlsx", *_WORKBOOKS):
            from fedmdmn.data.tables.workbook import read_workbook

            sheet = read_workbook(path, wanted, tab)
        elif suffix in _STATISTICAL:
            from fedmdmn.data.tables.statistical import read_statistical

            sheet = read_statistical(path, wanted, encoding)
        else:
            sheet = read_delimited(path, wanted, encoding, header)
    except UnicodeError:
        raise UserError(
            f"{path.name}: the text is not {encoding}. Save it as {encoding}, or "
            f"{'give --encoding' if new else 'set data.encoding'} (cp1252 or utf-16 for most "
            "files from Windows)."
        ) from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror or error}).") from None
    if sheet.faults and not new:
        raise UserError(sheet.faults[min(sheet.faults)])
    if not len(sheet.places.rows):
        raise UserError(f"{path.name}: there is a header but no rows. Add rows, or leave it out.")
    return sheet


def _read_parquet(path: Path, wanted: Wanted) -> Sheet:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            header = file.schema_arrow.names
            names = column_names(path.name, header, wanted)
            chosen = [header[i] for i, name in names.items() if wanted.keeps(name)]
            sheet = sheet_of(path.name, file.read(chosen or header[:1], use_threads=False))
    except pa.ArrowException as error:
        raise UserError(f"{path.name}: not a Parquet file ({error}). Save it again.") from None
    return replace(sheet, names={fold(name): name for name in names.values()})


def _ending_in(folder: Path, suffixes: Sequence[str]) -> list[tuple[str, Path]]:
    """The stem and path of each such file, but for hidden files and Excel's locks."""
    paths = (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$")))
    return [
        (path.name[: -len(suffix)].strip(), path)
        for path in paths
        if (suffix := next((s for s in suffixes if path.name.lower().endswith(s)), None))
    ]


def site_files(folder: Path, *suffixes: Sequence[str]) -> dict[str, Path]:
    """Each site's file in a folder, by the site's name. Earlier sets of suffixes prevail."""
    files: dict[str, tuple[str, Path]] = {}
    for endings in suffixes:
        found = [entry for entry in _ending_in(folder, endings) if fold(entry[0]) not in files]
        for site, path in found:
            if (other := files.setdefault(fold(site), (site, path))[1]) != path:
                raise UserError(
                    f"{folder}: {other.name} and {path.name} name the same site. Keep one."
                )
    if len(files) > MAX_SITES:
        raise UserError(f"{folder}: {len(files):,} sites; the limit is {MAX_SITES:,}.")
    return dict(files[key] for key in sorted(files))


def tables_in(folder: Path) -> dict[str, Path]:
    """Each site's table. Where an export lies beside its original, it is the export."""
    files = site_files(folder, _EXPORTS, (*_WORKBOOKS, *_STATISTICAL))
    if not files:
        unread = "".join(f" {name} cannot be read." for name in unread_in(folder, ())[:1])
        raise UserError(f"{folder}: no tables here.{unread} Add a file a site, such as zurich.csv.")
    return files


def unread_in(folder: Path, sites: Sequence[str]) -> list[str]:
    """The files that may hold the rows of a further site, in a format that is not read."""
    known = set(map(fold, sites))
    return [
        path.name
        for stem, path in _ending_in(folder, _OTHER_DATA)
        if not ({fold(stem), fold(Path(stem).stem)} & known or fold(stem).startswith(_NOTES))
    ]
