"""What `validate` prints."""

from rich.text import Text

from fedmdmn.cli.tables import show_figures, show_warnings
from fedmdmn.reports import validated
from fedmdmn.results.validation import Validation
from fedmdmn.terminal import out
from fedmdmn.values import Json


def show_validation(validation: Validation) -> None:
    out.print(f"The model predicts “{validation.outcome}”.")
    for finding in validated.findings(validation):
        out.print(Text(finding.headline, "bold"), finding.detail)
    tables = [validated.pooled_table(validation)]
    tables += [validated.subgroup_table(validation)] if validation.subgroups else []
    for table in tables:
        show_figures([table.columns, *table.rows])


def show_validated(saved: Json) -> None:
    show_validation(validation := Validation.model_validate(saved))
    show_warnings(validation.warnings)
    out.print(f"Saved in {saved['folder']}: open report.html.", soft_wrap=True)
