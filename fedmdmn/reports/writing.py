"""From a folder of results to its `report.html`."""

import json
from pathlib import Path

from pydantic import ValidationError

from fedmdmn.errors import UserError
from fedmdmn.folders import Folder
from fedmdmn.reports.calculator import calculator
from fedmdmn.reports.figures.canvas import Canvas, styled
from fedmdmn.reports.page import Page, render
from fedmdmn.reports.pages.adapted import adapted_page
from fedmdmn.reports.pages.comparison import comparison_page
from fedmdmn.reports.pages.run import run_page
from fedmdmn.reports.pages.sheet import sheet_page
from fedmdmn.reports.pages.study import study_page
from fedmdmn.reports.pages.validation import validation_page
from fedmdmn.reports.saved import sheet_in
from fedmdmn.results.comparison import Comparison
from fedmdmn.results.record import FORMAT
from fedmdmn.results.run import AdaptedResult, RunResult
from fedmdmn.results.study import Study
from fedmdmn.values import Json

KINDS = {"study.json": "study", "comparison.json": "comparison", "result.json": "run"}


def _page(kind: str, saved: Json, canvas: Canvas) -> Page:
    match kind:
        case "study":
            return study_page(Study.model_validate(saved), canvas)
        case "comparison":
            return comparison_page(Comparison.model_validate(saved), canvas)
        case "adaptation":
            return adapted_page(AdaptedResult.model_validate(saved), canvas)
    result = RunResult.model_validate(saved)
    page = run_page(result, canvas)
    if sheet := sheet_in(canvas.folder):
        canvas.files["model-sheet.html"] = render(sheet_page(result, sheet, canvas)).encode()
        if sheet.equations:
            canvas.files["calculator.html"] = calculator(result, sheet).encode()
    return validation_page(result.validation, page, canvas) if result.validation else page


def _fault(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def write(folder: Path, pdf: bool) -> Path:
    name = next((name for name in KINDS if (folder / name).is_file()), None)
    if name is None:
        raise UserError(
            f"{folder}: no {' or '.join(KINDS)} is here. Name the folder of a finished run, "
            "comparison or study."
        )
    try:
        saved = json.loads((folder / name).read_bytes())
        if saved["format"] != FORMAT:
            raise UserError(
                f"{folder / name}: this is format {saved['format']}, and this version reads "
                f"format {FORMAT}. Upgrade fedmdmn."
            )
        canvas, kind = Canvas(folder, pdf), "adaptation" if "adapted" in saved else KINDS[name]
        with styled():
            page = _page(kind, saved, canvas)
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{folder}: {name} or a file beside it is not as fedmdmn wrote it "
            f"({_fault(error)}). Restore it, or run again."
        ) from error
    files = canvas.files | {"report.html": render(page).encode()}
    with Folder(folder, kind).held("`fedmdmn report` writes the report") as own:
        own.remove(*(n for n in own.names() if n.startswith("figures/") and n not in files))
        for file, content in files.items():
            own.write(file, content)
    return folder / "report.html"
