"""The `fedmdmn` command."""

import atexit
import csv
import gc
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer

from fedmdmn import api
from fedmdmn.cli.help import PlainCommand
from fedmdmn.engines import DEFAULT_ENGINE
from fedmdmn.errors import RunError, UserError
from fedmdmn.files import new_file
from fedmdmn.memory import keep_freed_memory

app = typer.Typer(
    help="Federated domain adaptation: will a model trained at these sites work at a new one?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Scenario = Annotated[str, typer.Argument(help="A YAML file, or a bundled scenario's name.")]
Out = Annotated[Path | None, typer.Option(help="The folder to write; by default under runs/.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as train.batch_size=64."),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's, if not the run's: cp1252, utf-8.")
]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND:NAME", help="Say that suspect data is right. The error names the entry."
    ),
]
Engine = Annotated[str, typer.Option(metavar="ray|local", help="Ray's workers, or this process.")]
Resume = Annotated[bool, typer.Option("--resume", help="Carry on from the checkpoint.")]
Seeds = Annotated[int, typer.Option(metavar="N", help="How many seeds.")]
Targets = Annotated[
    str | None, typer.Option(metavar="all|X,Y", help="Make each site the target in turn.")
]
Score = Annotated[
    str | None, typer.Option(metavar="NAME", help="By default the task's first score.")
]


def _names(text: str | None) -> list[str] | None:
    """Names between commas. One that holds a comma goes in double quotes."""
    if text is None:
        return None
    cells = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _counts(text: str | None) -> list[int]:
    if not all(cell.isdecimal() for cell in _names(text) or ()):
        raise UserError(f'--target-labels: list whole numbers, such as 10,20,50, not "{text}".')
    return list(map(int, _names(text) or ()))


def _overrides(pairs: list[str] | None) -> dict[str, Any]:
    from fedmdmn.scenario.files import assignments

    return assignments(pairs or ())


@contextmanager
def _resumable() -> Iterator[None]:
    from fedmdmn import terminal

    try:
        yield
    except KeyboardInterrupt:
        terminal.err.print("Stopped. Add --resume to the same command to carry on.")
        raise typer.Exit(130) from None


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fedmdmn {version('fedmdmn')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command(cls=PlainCommand)
def run(
    scenario: Scenario,
    out: Out = None,
    pairs: Set = None,
    engine: Engine = DEFAULT_ENGINE,
    resume: Resume = False,
) -> None:
    """Train at the sources, and predict at the targets.

    With no targets, validate.
    """
    from fedmdmn.cli.run import show_result

    with _resumable():
        result = api.run(
            scenario, out, overrides=_overrides(pairs), engine=engine, resume=resume, progress=True
        )
    show_result(result)


@app.command(cls=PlainCommand)
def validate(
    scenario: Scenario,
    out: Out = None,
    pairs: Set = None,
    engine: Engine = DEFAULT_ENGINE,
    resume: Resume = False,
) -> None:
    """Leave out each site in turn, and pool the scores."""
    from fedmdmn.cli.validation import show_validated

    with _resumable():
        found = api.validate(
            scenario, out, overrides=_overrides(pairs), engine=engine, resume=resume, progress=True
        )
    show_validated(found)


@app.command(cls=PlainCommand)
def coordinate(
    scenario: Scenario,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where the sites reach you; by default this machine's name, port 8443.",
        ),
    ] = None,
    validating: Annotated[
        bool, typer.Option("--validate", help="Leave out each site in turn, as validate does.")
    ] = False,
    out: Out = None,
    pairs: Set = None,
    resume: Resume = False,
    invite: Annotated[
        list[str] | None,
        typer.Option(metavar="SITE", help="Forget a site's key, and invite it anew."),
    ] = None,
    wait: Annotated[
        float, typer.Option(metavar="HOURS", min=0, help="How long a site may be away.")
    ] = 168,
    state: Annotated[Path, typer.Option(help="The folder of keys and invitations.")] = Path(
        "coordinator-state"
    ),
    listen: Annotated[
        str, typer.Option(metavar="HOST", help="Listen on this address only.", show_default=False)
    ] = "",
    certificate: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="CERTIFICATE KEY", help="Two PEM files; by default it makes its own."),
    ] = None,
) -> None:
    """Invite real sites, and run a scenario on them."""
    from fedmdmn.cli.run import show_result
    from fedmdmn.cli.validation import show_validated
    from fedmdmn.runs import deployment

    hosting = deployment.Hosting(state, address, listen, certificate, invite or (), wait)
    with _resumable():
        result = deployment.coordinate(
            scenario, hosting, out, _overrides(pairs), resume, validating
        )
    api.report(result["folder"])
    if validating:
        show_validated(result["validation"] | {"folder": result["folder"]})
    else:
        show_result(result)


@app.command(cls=PlainCommand)
def site(
    config: Annotated[Path, typer.Argument(help="A YAML file that names the invitation and data.")],
    only_check: Annotated[
        bool, typer.Option("--check", help="Show what would be sent, and do not connect.")
    ] = False,
    once: Annotated[bool, typer.Option("--once", help="Stop when a run ends.")] = False,
) -> None:
    """Take part in a coordinator's runs, as one real site."""
    from fedmdmn.cli.deployment import show_at_home
    from fedmdmn.runs.site import Member

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), (member := Member(config)).at_work():  # how it is stopped
        show_at_home(member.check())
        if not only_check:
            member.serve(once)


@app.command(cls=PlainCommand)
def check(
    scenario: Scenario,
    pairs: Set = None,
    sends: Annotated[
        bool, typer.Option("--sends", help="Show what each site would send, from a brief trial.")
    ] = False,
) -> None:
    """Read, check and describe the sites' data. Train nothing."""
    from fedmdmn.cli.run import show_check
    from fedmdmn.cli.sends import show_sends

    show_check(found := api.check(scenario, overrides=_overrides(pairs), sends=sends))
    show_sends(found.get("sends", {}))


@app.command(cls=PlainCommand)
def predict(
    run_dir: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    data: Annotated[Path, typer.Argument(help="New rows, of the kind it was trained on.")],
    out: Annotated[
        Path | None, typer.Option(help="A new CSV file to write; by default, standard output.")
    ] = None,
    encoding: Encoding = None,
    accept: Accept = None,
) -> None:
    """Apply a finished run to new rows."""
    from fedmdmn.predictions import write_csv

    out = out and new_file(out)
    with warnings.catch_warnings(record=True) as doubts:
        table = api.predict(run_dir, data, encoding=encoding, accept=accept or ())
    for doubt in doubts:
        print(f"Warning: {doubt.message}", file=sys.stderr)
    cells = table.astype(object).where(table.notna(), "")
    write_csv(out, [list(table.columns), *map(list, cells.itertuples(index=False))])


@app.command(cls=PlainCommand)
def adapt(
    run_dir: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    data: Annotated[Path, typer.Argument(help="One new site's rows, with a few labels or none.")],
    out: Annotated[Path, typer.Option(help="A new folder to write.")],
    encoding: Encoding = None,
    accept: Accept = None,
) -> None:
    """Fit a finished run to a new site, and forecast its scores."""
    from fedmdmn.cli.run import show_adapted

    show_adapted(api.adapt(run_dir, data, out, encoding=encoding, accept=accept or ()))


@app.command(cls=PlainCommand)
def export(
    run_dir: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    out: Annotated[Path, typer.Option(help="A new ONNX file to write.")] = Path("model.onnx"),
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model; by default the target's.")
    ] = None,
) -> None:
    """Write a finished run's model as an ONNX file."""
    print(f"Wrote {api.export(run_dir, out, site=site)}")


@app.command(cls=PlainCommand)
def report(
    folder: Annotated[Path, typer.Argument(help="A finished run, comparison or study.")],
    pdf: Annotated[bool, typer.Option("--pdf", help="Save each figure as a PDF file too.")] = False,
) -> None:
    """Write report.html and its figures again."""
    print(f"Wrote {api.report(folder, pdf=pdf)}")


@app.command(cls=PlainCommand)
def compare(
    scenario: Scenario,
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="By default the scenario's. The baseline and linear are added."
        ),
    ] = None,
    baseline: Annotated[
        str, typer.Option(metavar="NAME", help="The method that the others are set against.")
    ] = "fedavg",
    seeds: Seeds = 3,
    targets: Targets = None,
    score: Score = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Try each value, and choose one.")
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Give each value a row.")
    ] = None,
    select: Annotated[
        str,
        typer.Option(
            metavar="RULE",
            help="How to choose from the grid: source-validation, rehearsal, "
            "target-confidence or oracle.",
        ),
    ] = "source-validation",
    setting: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="adaptation, or generalisation to keep the target out of training."
        ),
    ] = "adaptation",
    curves: Annotated[
        bool, typer.Option("--curves", help="Draw the score against rounds and against bytes.")
    ] = False,
    target_labels: Annotated[
        str | None,
        typer.Option(metavar="10,50", help="Draw the score against labels that a target gives."),
    ] = None,
    out: Out = None,
    pairs: Set = None,
    engine: Engine = DEFAULT_ENGINE,
) -> None:
    """Set methods side by side, over seeds and targets."""
    from fedmdmn.cli.batch import shown
    from fedmdmn.cli.comparison import show
    from fedmdmn.studies.grid import read_grid

    with shown(show):
        found = api.compare(
            scenario,
            out,
            methods=_names(methods),
            baseline=baseline,
            seeds=seeds,
            targets="all" if targets == "all" else _names(targets),
            score=score,
            grid=read_grid(grid or ()),
            vary=read_grid(vary or (), "--vary"),
            select=select,
            setting=setting,
            curves=curves,
            target_labels=_counts(target_labels),
            overrides=_overrides(pairs),
            engine=engine,
            progress=True,
        )
    show(found)


@app.command(cls=PlainCommand)
def study(
    scenario: Scenario,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Measure the effects with this method.")
    ] = None,
    seeds: Seeds = 5,
    targets: Targets = None,
    score: Score = None,
    shapley: Annotated[
        int, typer.Option(metavar="P", help="Add Shapley values, from P random orders.")
    ] = 0,
    transfer: Annotated[
        bool, typer.Option("--transfer", help="Score each source alone at every other site.")
    ] = False,
    dose: Annotated[
        bool, typer.Option("--dose", help="Vary each planted harm's strength and spread.")
    ] = False,
    dose_methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="The methods for --dose or --label-shift.")
    ] = None,
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Add the sources one by one, nearest first.")
    ] = False,
    label_shift: Annotated[
        bool, typer.Option("--label-shift", help="Make the target's outcomes rarer, and commoner.")
    ] = False,
    out: Out = None,
    pairs: Set = None,
    engine: Engine = DEFAULT_ENGINE,
) -> None:
    """Find which source helps a target, and which hurts."""
    from fedmdmn.cli.batch import shown
    from fedmdmn.cli.study import show

    with shown(show):
        found = api.study(
            scenario,
            out,
            method=method,
            seeds=seeds,
            targets="all" if targets == "all" else _names(targets),
            score=score,
            shapley=shapley,
            transfer=transfer,
            dose=dose,
            dose_methods=_names(dose_methods),
            nearest=nearest,
            label_shift=label_shift,
            overrides=_overrides(pairs),
            engine=engine,
            progress=True,
        )
    show(found)


@app.command(cls=PlainCommand)
def init(name: Annotated[str, typer.Argument(help="A bundled scenario, such as digits.")]) -> None:
    """Write a bundled scenario here, to edit."""
    print(f"Wrote {api.init(name)}")


def main() -> None:
    """Exit 2 on a mistake of the user's, and 1 on a failed run."""
    keep_freed_memory()
    atexit.register(gc.freeze)  # or Python would walk all of PyTorch's objects on its way out
    if isinstance(sys.stdout, TextIOWrapper) and not sys.stdout.isatty():
        # Windows would write to a file or a pipe in its code page, which lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        app()
    except (UserError, RunError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1 if isinstance(error, RunError) else 2)
