"""What `study` prints."""

from fedmdmn import terminal
from fedmdmn.cli.tables import show_table
from fedmdmn.results.study import Study
from fedmdmn.studies.study_tables import matrices, of_target, remarks
from fedmdmn.values import Json

_MOST_TARGETS, _WIDEST_MATRIX = 3, 10


def show(saved: Json) -> None:
    """Of many targets, only the matrices."""
    study = Study.model_validate(saved)
    say, targets = terminal.out.print, study.targets
    shown = targets if len(targets) <= _MOST_TARGETS else ()
    tables = [*(each for target in shown for each in of_target(study, target)), *matrices(study)]
    narrow = [(caption, table) for caption, table in tables if len(table[0]) <= 1 + _WIDEST_MATRIX]
    for caption, table in narrow:
        if table[1:]:
            say(caption)
            show_table(table)
    if not shown or len(narrow) < len(tables):
        say("The other tables are in study.md.")
    for warning in study.warnings:
        runs = f"{warning.seeds}/{study.signal_runs} runs"
        say(f"Warning ({warning.kind}, {runs}): {warning.message}")
    for line in remarks(study):
        say(line)
    say(f"Saved in {saved['folder']}: open report.html.", soft_wrap=True)
