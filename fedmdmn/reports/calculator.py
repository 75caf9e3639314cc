"""A linear model's equation as one page that works offline."""

from fedmdmn.reports.page import rendered
from fedmdmn.results.run import RunResult
from fedmdmn.results.sheet import Sheet


def calculator(result: RunResult, sheet: Sheet) -> str:
    """The page holds the equation and the columns' names, and nothing of any site's patients."""
    gives = "risk" if result.classes or result.horizon else result.task
    model = sheet.model_dump(include={"variables", "equations", "default_site"})
    return rendered(
        "calculator.html",
        "calculator.js",
        outcome=result.outcome,
        generated=bool(result.generated),
        model=model | {"gives": gives},
    )
