"""What `compare` prints."""

from fedmdmn import terminal
from fedmdmn.cli.tables import show_figures
from fedmdmn.results.comparison import Comparison
from fedmdmn.studies.comparison_tables import by_labels, by_method, by_target, caption, remarks
from fedmdmn.values import Json


def show(saved: Json) -> None:
    """The overall table comes last, where a long per-target one leaves it on the screen."""
    comparison = Comparison.model_validate(saved)
    if len(comparison.targets) > 1 or comparison.grid:
        show_figures(by_target(comparison), naming=2)
    if table := by_labels(comparison):
        show_figures(table)
    terminal.out.print(caption(comparison))
    show_figures(by_method(comparison))
    for line in remarks(comparison):
        terminal.out.print(line)
    terminal.out.print(f"Saved in {saved['folder']}: open report.html.", soft_wrap=True)
