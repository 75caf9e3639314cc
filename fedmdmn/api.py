"""The verbs, for Python. Each imports its machinery when called, so that `--help` is quick."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedmdmn.engines import DEFAULT_ENGINE
from fedmdmn.errors import UserError, suggestion
from fedmdmn.files import new_file, write_atomically
from fedmdmn.memory import reusing_freed_memory
from fedmdmn.reports import write_report

if TYPE_CHECKING:
    import pandas as pd

    from fedmdmn.runs.predict import Trained
    from fedmdmn.runs.resolve import Resolved

ScenarioLike = str | Path | Mapping[str, Any]
Overrides = Mapping[str, Any] | None
OnRound = Callable[[dict[str, Any]], object] | None
Data = Any
"""A DataFrame, or a mapping from each site to `(x, y)`; None if the scenario names files."""


def _holding(data: Data) -> AbstractContextManager[None]:
    """Let readers find `data`."""
    from fedmdmn.data.given import holding

    if data is None:
        return holding(None)
    from fedmdmn.data.given.objects import given_from

    return holding(given_from(data))


@contextmanager
def _working_on(data: Data) -> Iterator[None]:
    """As `_holding`, and the caller's threads and random state are left as they were."""
    from fedmdmn.engines.simulation import one_thread

    with _holding(data), one_thread(), reusing_freed_memory():
        yield


def run(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    data: Data = None,
    overrides: Overrides = None,
    engine: str = DEFAULT_ENGINE,
    resume: bool = False,
    progress: bool = False,
    report: bool = True,
    on_round: OnRound = None,
) -> dict[str, Any]:
    """Train, and return the content of `result.json` with the run's folder under "folder".

    `scenario` is a file, a bundled scenario's name, or the keys themselves. `overrides` sets
    values by dotted key, as `--set` does. `report=False` skips `report.html` and the figures.
    `data` takes the place of the scenario's files, and its `data` block may then be left out.
    `on_round` is called after each round with its line of `metrics.jsonl`, the `rounds` planned,
    the `traffic` so far and a copy of the `model`'s tensors.
    """
    from fedmdmn.runs.resolve import resolve

    with _working_on(data):
        return _run(resolve(scenario, overrides), out, engine, resume, progress, report, on_round)


def _run(
    resolved: "Resolved",
    out: str | Path | None,
    engine: str,
    resume: bool,
    progress: bool,
    report: bool,
    on_round: OnRound,
) -> dict[str, Any]:
    from fedmdmn.runs.folder import default_folder, run_into
    from fedmdmn.runs.run import Callback
    from fedmdmn.terminal import progress_bar

    folder = Path(out) if out else default_folder(resolved.name, resume)
    with progress_bar(resolved.scenario.method, "rounds", progress) as advance:
        rehearsing = partial(advance, unit="rehearsal fits")
        watcher = Callback(on_round) if on_round else None
        result = run_into(
            folder, resolved, engine, resume, advance, on_rehearsal=rehearsing, watcher=watcher
        )
    if report:
        write_report(folder)
    return result | {"folder": str(folder)}


def validate(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    data: Data = None,
    overrides: Overrides = None,
    engine: str = DEFAULT_ENGINE,
    resume: bool = False,
    progress: bool = False,
    report: bool = True,
    on_round: OnRound = None,
) -> dict[str, Any]:
    """Leave out each site in turn, and return `validation.json` with its "folder".

    The folder is also that of a run, whose model `predict` takes. The keywords are `run`'s.
    """
    from fedmdmn.runs.resolve import resolve, validating

    with _working_on(data):
        resolved = validating(resolve(scenario, overrides))
        result = _run(resolved, out, engine, resume, progress, report, on_round)
    return {**result["validation"], "folder": result["folder"]}


def check(
    scenario: ScenarioLike, *, data: Data = None, overrides: Overrides = None, sends: bool = False
) -> dict[str, Any]:
    """Load, validate and describe the sites. Trains nothing and writes nothing.

    With `sends`, a brief trial on this machine adds what each site would send, under "sends".
    """
    from fedmdmn.runs.check import described
    from fedmdmn.runs.resolve import resolve

    with _holding(data):
        found = described(resolved := resolve(scenario, overrides))
        if sends:
            from fedmdmn.engines.simulation import one_thread
            from fedmdmn.runs import preview

            with one_thread():
                found["sends"] = preview.sends(resolved)
    return found


def predict(
    run: str | Path, data: Any, *, encoding: str | None = None, accept: Collection[str] = ()
) -> "pd.DataFrame":
    """Apply a finished run to new rows: their site, id, prediction and class probabilities.

    A row that cannot be predicted is left blank, with its `reason`. `accept` lifts stops.
    """
    from fedmdmn.runs.predict import predict_rows

    return predict_rows(Path(run), data, encoding, accept)


def adapt(
    run: str | Path,
    data: Any,
    out: str | Path,
    *,
    encoding: str | None = None,
    accept: Collection[str] = (),
    report: bool = True,
) -> dict[str, Any]:
    """Fit a finished run to one new site, and return the new `result.json` with its "folder".

    `data` is a path, a frame, an array or `(x, y)`. Any labels that it has are used.
    """
    from fedmdmn.runs.adapt import adapt

    with _working_on(None):
        result = adapt(Path(run), data, Path(out), encoding, accept)
        if report:
            write_report(out)
    return result | {"folder": str(out)}


def load(folder: str | Path) -> "Trained":
    """A finished run's model: `.predict(rows)` gives a DataFrame, and `.module()` a module."""
    from fedmdmn.runs.predict import Trained

    return Trained(Path(folder))


def export(run: str | Path, out: str | Path, *, site: str | None = None) -> Path:
    """Write `load(run).module(site)` as a new ONNX file, and return its path."""
    from fedmdmn.runs.export import export_onnx

    return export_onnx(Path(run), Path(out), site)


def report(folder: str | Path, *, pdf: bool = False) -> Path:
    """Write `report.html` for a finished run, comparison or study, and return its path.

    Its figures are saved under `figures/` as SVG files, and with `pdf` as PDF files too.
    """
    return write_report(folder, pdf)


def compare(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    data: Data = None,
    methods: Sequence[str] | None = None,
    baseline: str = "fedavg",
    seeds: int = 3,
    targets: Sequence[str] | None = None,
    score: str | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    select: str = "source-validation",
    setting: str = "adaptation",
    curves: bool = False,
    target_labels: Sequence[int] | None = None,
    overrides: Overrides = None,
    engine: str = DEFAULT_ENGINE,
    progress: bool = False,
    report: bool = True,
) -> dict[str, Any]:
    """Run methods by seeds by targets, and return `comparison.json` with its "folder".

    `targets` is "all" or some sites, each the only target in turn. Each value under `vary` gets a
    row; of those under `grid`, `select` chooses one. Under the `setting` "generalisation" a target
    is absent from training. `curves` scores the rounds, and `target_labels` each finished model
    after it is taught with so many labels. Finished runs in `out` are reused. If a run fails, the
    rest are finished and saved before `RunError` is raised.
    """
    from fedmdmn.studies import comparison

    with _working_on(data):
        return comparison.compare(
            scenario,
            Path(out) if out else None,
            methods=methods,
            baseline=baseline,
            seeds=seeds,
            targets=targets,
            score=score,
            values=grid or {},
            vary=vary or {},
            select=select,
            probes=comparison.probes_for(setting, curves, target_labels),
            overrides=overrides,
            engine=engine,
            progress=progress,
            report=report,
        )


def study(
    scenario: ScenarioLike,
    out: str | Path | None = None,
    *,
    data: Data = None,
    method: str | None = None,
    seeds: int = 5,
    targets: Sequence[str] | None = None,
    score: str | None = None,
    shapley: int = 0,
    transfer: bool = False,
    dose: bool = False,
    dose_methods: Sequence[str] | None = None,
    nearest: bool = False,
    label_shift: bool = False,
    overrides: Overrides = None,
    engine: str = DEFAULT_ENGINE,
    progress: bool = False,
    report: bool = True,
) -> dict[str, Any]:
    """Measure each source's effect on each target, and return `study.json` with its "folder".

    `shapley` is a number of random orders. `targets`, reuse and failure are as for `compare`.
    """
    from fedmdmn.studies.study import Extras, study

    dosed = [dose_methods] if isinstance(dose_methods, str) else list(dose_methods or ())
    dose = dose or bool(dosed and not label_shift)
    with _working_on(data):
        return study(
            scenario,
            Path(out) if out else None,
            method=method,
            seeds=seeds,
            targets=targets,
            score=score,
            extras=Extras(shapley, transfer, dose, nearest, label_shift, dosed),
            overrides=overrides,
            engine=engine,
            progress=progress,
            report=report,
        )


def init(name: str, folder: str | Path = ".") -> Path:
    """Write a bundled scenario into `folder`, to edit."""
    from fedmdmn.scenario.files import bundled

    if name not in bundled():
        raise UserError(
            f'no bundled scenario named "{name}". {suggestion(name, bundled(), "Names")}'
        )
    path = new_file(Path(folder, f"{name}.yaml"), "Move it away first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, bundled()[name].read_bytes())
    return path
