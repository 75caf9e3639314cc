"""An output folder of many runs: which are done, making the rest, and saving the summary."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from fedmdmn import terminal
from fedmdmn.engines import require_engine
from fedmdmn.errors import AtSite, RunError, UserError
from fedmdmn.folders import Folder
from fedmdmn.reports import write_report
from fedmdmn.results.batch import BatchSummary, FailedRun
from fedmdmn.results.run import FitScores, RunResult
from fedmdmn.runs.check import check_each
from fedmdmn.runs.resolve import Resolved
from fedmdmn.studies import workers
from fedmdmn.studies.fits import Fault
from fedmdmn.studies.trials import Trial
from fedmdmn.values import Floats, Json

_NAMED = 20
SummaryT = TypeVar("SummaryT", bound=BatchSummary)


class Incomplete(RunError):
    """Some runs failed. `saved` is the summary of the rest."""

    def __init__(self, saved: Json) -> None:
        failed = saved["failed"]
        lines = [f"  {run['run']}: {run['message']}" for run in failed[:_NAMED]]
        lines += [f"  and {len(failed) - _NAMED:,} more"] * (len(failed) > _NAMED)
        mend = f"The others are kept in {saved['folder']}; the same command tries these again."
        super().__init__("\n".join([f"Failed runs: {len(failed):,}", *lines, mend]))
        self.saved = saved


class Batch:
    """`kind` is "comparison" or "study". Nothing is written until a run is to be made."""

    def __init__(self, out: Path, kind: str, base: Resolved, engine: str, progress: bool) -> None:
        require_engine(engine)
        self.out, self.kind, self.engine, self.progress = out, kind, engine, progress
        self.base, self.folder = base, Folder(out, kind)
        self.results: dict[Trial, RunResult | FitScores] = {}
        self.faults: dict[Trial, Fault] = {}
        self.untrained: set[Trial] = set()
        """Bare fits whose sources have nothing to teach. They have no result, and did not fail."""
        self._most = 0
        """The most sites that a trial has had. One with fewer leaves some out on purpose."""

    def _load(self, trial: Trial) -> bool:
        form: type[RunResult | FitScores] = FitScores if trial.bare else RunResult
        try:
            result = form.model_validate_json((self.out / trial.file).read_bytes())
        except (FileNotFoundError, ValueError):  # if damaged, it is written again
            return False
        if isinstance(result, RunResult):
            result.targets |= result.unseen
        if isinstance(result, FitScores) and result.untrained:
            self.untrained.add(trial)
        else:
            self.results[trial] = result
        return True

    def complete(self, trials: Iterable[Trial], later: int = 0) -> None:
        """Make those of these runs that are not done. Up to `later` more will be asked for."""
        known = {*self.results, *self.faults, *self.untrained}
        new = [trial for trial in dict.fromkeys(trials) if trial not in known]
        missing = [trial for trial in new if not self._load(trial)]
        if self.progress and new:
            done = len(new) - len(missing)
            terminal.err.print(
                f"{len(new):,} run{'s' * (len(new) > 1)}: {done:,} done, {len(missing):,} to go."
                + f" Up to {later:,} more follow, once the distances are known." * bool(later)
            )
        if not missing:
            return
        self._check(missing)
        make = workers.on_ray if self.engine == "ray" else workers.in_turn
        with (
            self.folder.held(),
            terminal.progress_bar(self.kind, "runs", self.progress) as advance,
            closing(make(self.out, self.base, missing)) as outcomes,
        ):
            self.folder.mark()
            advance(0, len(missing))
            for done, (trial, fault) in enumerate(outcomes, 1):
                if fault or not self._load(trial):
                    self.faults[trial] = fault or RunError(
                        f"its result is not in {self.out}. Every machine must share that folder."
                    )
                    if self.progress and len(self.faults) <= _NAMED:
                        terminal.err.print(f"Failed: {trial.title}")
                advance(done, len(missing))
        faults = [self.faults[trial] for trial in new if trial in self.faults]
        if faults and not self.results and all(isinstance(f, UserError) for f in faults):
            raise faults[0]

    def _check(self, trials: Iterable[Trial]) -> None:
        """Check the data once for each target, with all the sources that any trial gives it."""
        fullest: dict[str, Resolved] = {}
        for each in sorted((trial.resolved for trial in trials), key=lambda r: len(r.sites)):
            fullest[str((each.scenario.targets, each.scenario.data, each.scenario.model))] = each
        self._most = max(self._most, *(len(each.sites) for each in fullest.values()))
        check_each(each for each in fullest.values() if len(each.sites) >= self._most)

    def runs(self, trials: Iterable[Trial]) -> list[RunResult]:
        """The results of those ordinary runs that finished."""
        return [own for own in map(self.results.get, trials) if isinstance(own, RunResult)]

    def score(self, trial: Trial, target: str, name: str) -> float:
        """NaN if the run failed or the score is undefined."""
        value = self.results[trial].targets[target].scores[name] if trial in self.results else None
        return float("nan" if value is None else value)

    def table(self, trials: Sequence[Trial], target: str, name: str) -> Floats:
        """For `paired`: a row a trial, of its score and then the jackknife's changes to it."""
        found = (self.results[trial].jackknife if trial in self.results else {} for trial in trials)
        changes = [by_target.get(target, {}).get(name, []) for by_target in found]
        table = np.full((len(trials), 1 + max(map(len, changes))), np.nan)
        for row, trial, own in zip(table, trials, changes, strict=True):
            row[: 1 + len(own)] = self.score(trial, target, name), *own
        return table

    def failed(self) -> list[FailedRun]:
        return [
            FailedRun(run=t.title, folder=t.file if t.bare else t.folder, message=_told(t, fault))
            for t, fault in sorted(self.faults.items(), key=lambda pair: pair[0].name)
        ]

    def first_finished(self, trials: Iterable[Trial]) -> str | None:
        return next((trial.folder for trial in trials if trial in self.results), None)

    def conclude(
        self, summary: SummaryT, tables: Callable[[Folder, SummaryT], None], report: bool
    ) -> Json:
        """Write the summary and its `tables`. Return it with its folder, unless a run failed."""
        with self.folder.held() as folder:
            name = f"{self.kind}.json"
            folder.clear(but=[name])  # an earlier command's tables and report
            folder.write(name, summary.text())
            tables(folder, summary)
        if report:
            write_report(self.out)
        saved = summary.plain() | {"folder": str(self.out)}
        if self.faults:
            raise Incomplete(saved)
        return saved


def _told(trial: Trial, fault: Fault) -> str:
    """As the folder has it. A site's own words go to the terminal alone."""
    if not isinstance(fault, AtSite) or trial.resolved.scenario.privacy.min_count == 1:
        return str(fault)
    logging.getLogger("fedmdmn.site").warning("%s: %s", trial.title, fault)
    return "A site refused its data. The terminal, or `fedmdmn check` with these targets, says why."
