"""A run: one fit, with its checkpoints, its scores and its folder."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event

from fedmdmn import predictions
from fedmdmn.checks import Accepted, refuse, say_mends
from fedmdmn.clients.log import SENT, file_of
from fedmdmn.clients.scoring import lines_of
from fedmdmn.core.defaults import schedule_of
from fedmdmn.core.plan import Plan
from fedmdmn.diagnostics.embedding import Embedding
from fedmdmn.errors import Notice, UserError
from fedmdmn.files import replacing
from fedmdmn.folders import Folder
from fedmdmn.forecast.forecaster import Forecaster
from fedmdmn.forecast.rehearsals import Rehearser
from fedmdmn.forecast.validation.validator import Validator, wanted
from fedmdmn.models import store
from fedmdmn.results.run import RunResult
from fedmdmn.results.sheet import SHEET
from fedmdmn.results.validation import Validation
from fedmdmn.runs import checkpoint
from fedmdmn.runs.journal import SITES, UNDER_WAY, Journal
from fedmdmn.runs.resolve import as_today
from fedmdmn.runs.results import result_of, sat_out
from fedmdmn.runs.sheet import sheet_of
from fedmdmn.scenario import Scenario
from fedmdmn.scenario.files import differences, to_yaml
from fedmdmn.server import masking
from fedmdmn.server.channel import Channel
from fedmdmn.server.federation import Federation
from fedmdmn.server.fit import Fit, Snapshot
from fedmdmn.stamp import code_stamp
from fedmdmn.terminal import Advance, unheard
from fedmdmn.values import Json

CURVE_POINTS = 10
RESULT = "result.json"
"""It is written last, and marks the run as finished."""
VALIDATION = "validation.json"
BASIS, ANCHOR = "basis.json", "anchor.safetensors"
"""What `adapt` needs, in place of the sources."""


class Watcher:
    """It looks at a run's own fit, and changes nothing of the model."""

    def after_round(self, fit: Fit) -> None:
        """The round's metrics are complete, and its checkpoint is yet to be written."""

    def add_to(self, result: RunResult, fit: Fit) -> None:
        """The fit is finished, and its sites still hold it."""


@dataclass(frozen=True)
class Callback(Watcher):
    """Gives the user's function each line of `metrics.jsonl`, and a copy of the model."""

    function: Callable[[Json], object]

    def after_round(self, fit: Fit) -> None:
        line = json.loads(json.dumps(fit.server.metrics))
        model = {name: tensor.clone() for name, tensor in fit.model.shared.items()}
        so_far = {"round": fit.done, "rounds": fit.rounds}
        traffic = fit.server.usage.traffic.plain()
        self.function(line | so_far | {"traffic": traffic, "model": model})


@dataclass
class Job:
    """One run, and the ways to watch and stop it."""

    scenario: Scenario
    out: Path
    on_round: Callable[[int, int], None] = lambda done, rounds: None
    on_rehearsal: Advance = unheard
    notices: Sequence[Notice] = ()
    """Warnings about how the run is carried out, for its result."""
    watcher: Watcher = field(default_factory=Watcher)
    checked: bool = False
    """Whether a comparison or a study has checked the data already, for all its runs."""
    training: Event = field(default_factory=Event)
    """Set while rounds run: only then is there anything to save."""
    stop: Event = field(default_factory=Event)
    """Set it to checkpoint and raise `KeyboardInterrupt` after the present round."""


class Run:
    """Carries on from the checkpoint in `job.out`, if there is one.

    Every file is written through `self.folder`: `write(name, content)`, or at `file(name)`.
    """

    def __init__(self, channel: Channel, job: Job) -> None:
        self.began = self.last = self.saved_at = time.perf_counter()
        self.federation, self.job, self.out = Federation(channel, job.scenario), job, job.out
        self.folder = Folder(job.out, "run")
        self.seconds = {"startup": 0.0, "rounds": 0.0}
        few = job.scenario.preset == "few-exchanges"
        self.curve_points = 1 if few else CURVE_POINTS
        interval = job.scenario.engine.checkpoint_seconds
        self.interval = (300 if few else 10) if interval is None else interval

    def complete(self) -> Json:
        self.job.training.clear()  # it is set if a worker was lost in the rounds
        federation, scenario = self.federation, self.job.scenario
        if unchecked := not (self.job.checked or checkpoint.LATEST in self.folder.names()):
            (enrolment := federation.enrol()).refuse_stops()
            say_mends(enrolment.notices)
        journal = Journal(self.folder, federation, self.interval)
        validator = None
        if wanted(federation) and not self.job.checked:
            on_site = partial(self.job.on_rehearsal, unit="sites left out")
            validator = Validator(federation, journal, on_site)
        rehearser = Rehearser(federation, memory=journal, on_fit=self.job.on_rehearsal)
        found = checkpoint.read(self.out)
        begun = found.snapshot.plan.scenario if found and found.code != code_stamp() else None
        forecaster = Forecaster(rehearser, scenario.method, scenario.forecast, begun)
        self.forecaster = forecaster
        masking.require_enough(forecaster.enrolment.plan)
        resume = self._resumable(found, forecaster.enrolment.plan)
        fit = federation.begin(forecaster.enrolment, resume)
        fit.server.usage.charge(federation.usages)  # the fits by which `auto` chose
        with fit.held():
            if resume and RESULT in self.folder.names():
                fit.confirm(resume)
                self._tidy()
                return dict(json.loads((self.out / RESULT).read_bytes()))
            if unchecked:  # a target can judge its labels only once it has the plan
                refuse(Accepted(scenario.accept).sort(fit.server.notices)[0])
            if resume:
                fit.restore(resume)
            *_, validation = federation.together(
                lambda: self._train(fit),
                fit.server.survey,
                lambda: forecaster.rehearse(fit),
                lambda: validator.validated() if validator else None,
            )
            return self._finish(fit, validation)

    def _train(self, fit: Fit) -> None:
        fit.train(self._on_round)
        self.job.training.clear()

    def _resumable(self, found: checkpoint.Checkpoint | None, plan: Plan) -> Snapshot | None:
        if found is None:
            if "metrics.jsonl" in self.folder.names():  # of an attempt that nothing vouches for
                self.folder.remove("metrics.jsonl")
                self.folder.clear()
            return None
        before = found.snapshot.plan
        # Other code may preprocess otherwise. The run keeps its own way, and the sites' checksums
        # still notice changed rows.
        free = (
            {"scenario"}
            if found.code == code_stamp()
            else {"scenario", "inputs", "labels", "every_row"}
        )
        changed = differences(as_today(before.scenario), as_today(self._stated(plan, found.code)))
        if changed or before.model_dump(exclude=free) != plan.model_dump(exclude=free):
            raise UserError(
                f"{self.out}: {', '.join(changed) or 'the data'} changed since this run began. "
                "Resume it as it was, or start a new run with another --out."
            )
        self.federation.channel.carry_on(found.sent, found.exchanges)
        self.seconds["rounds"] = found.seconds
        return found.snapshot

    def _stated(self, plan: Plan, code: str) -> Scenario:
        """What a checkpoint must match. One from other code may have had other defaults."""
        if code == code_stamp():
            return plan.scenario
        return plan.scenario.model_copy(update=schedule_of(self.job.scenario))

    def _on_round(self, fit: Fit) -> None:
        if not self.job.training.is_set():
            self._begin(fit)
            return
        done, rounds, points = fit.done, fit.rounds, self.curve_points
        fewest = fit.plan.rounds
        if done == rounds or done * points // fewest > (done - 1) * points // fewest:
            fit.server.log(validation=fit.validation())
        with (self.out / "metrics.jsonl").open("a") as metrics:
            metrics.write(json.dumps({"round": done, **fit.server.metrics}) + "\n")
        now = time.perf_counter()
        self.seconds["rounds"] += now - self.last
        self.job.watcher.after_round(fit)
        self.job.on_round(done, rounds)
        stopping = self.job.stop.is_set()
        if stopping or now - self.saved_at >= self.interval or done == rounds:
            self._save(fit)
        if stopping:
            raise KeyboardInterrupt
        self.last = time.perf_counter()

    def _begin(self, fit: Fit) -> None:
        """Before the first round, or the first since resuming."""
        self.folder.file(SITES)
        if not fit.done:
            # The chosen method's defaults would bind the other candidates, if it were run again.
            asked = fit.plan.scenario.method == self.job.scenario.method
            written = fit.plan.scenario if asked else self.job.scenario
            self.folder.write("scenario.yaml", to_yaml(written))
        with self.folder.file("metrics.jsonl").open("a+") as file:
            file.seek(0)
            kept = [line for line in islice(file, fit.done) if line.endswith("\n")]
        self.folder.write("metrics.jsonl", "".join(kept))
        if not fit.done:
            self._save(fit)
        self.seconds["startup"] = time.perf_counter() - self.began
        self.job.training.set()
        self.job.on_round(fit.done, fit.rounds)
        self.last = self.saved_at = time.perf_counter()

    def _save(self, fit: Fit) -> None:
        snapshot, channel = fit.snapshot(), fit.channel
        saved = checkpoint.Checkpoint(
            snapshot, channel.sent, self.seconds["rounds"], channel.exchanges
        )
        checkpoint.write(self.folder, saved)
        self.saved_at = time.perf_counter()

    def _finish(self, fit: Fit, validation: Validation | None) -> Json:
        plan, model, out = fit.plan, fit.model, self.out
        findings = self.forecaster.findings(fit)
        rehearsed = bool(findings.rehearsals or (validation and validation.trained))
        for notice in (*self.job.notices, *masking.subtractable(plan, rehearsed)):
            fit.server.warn(notice)
        scores = fit.score(plan.sites, keep=True)
        card = plan.card().model_copy(update={"data": self.forecaster.choice.candidate.data})
        store.write(self.folder.file("model.safetensors"), model, card)
        if findings.anchor:
            store.write(self.folder.file(ANCHOR), findings.anchor, card)
        self.folder.write(BASIS, findings.basis.model_dump_json())
        fit.see_off(site for site in fit.channel.sites if site not in plan.sites)
        predicted = self._join_predictions(fit)
        for name, table in fit.method.tables(fit.server).items():
            predictions.write_csv(self.folder.file(name), table)
        if plan.scenario.embedding:
            sample = Embedding(plan, fit.method.network).gathered(fit.server)
            self.folder.write("embedding.npz", sample)
        with (out / "metrics.jsonl").open() as file:
            curve = [json.loads(line) for line in file if '"validation"' in line]
        result = result_of(fit, scores, curve)
        findings.add_to(result)
        result.targets = {
            target: result.targets.get(target) or sat_out(plan, predicted[target])
            for target in plan.scenario.targets
        }
        result.seconds = {part: round(seconds, 3) for part, seconds in self.seconds.items()}
        self.job.watcher.add_to(result, fit)
        if not self.job.checked and (sheet := sheet_of(fit.enrolment, model)):
            self.folder.write(SHEET, sheet.text())
        if validation:
            result.validation = validation
            self.folder.write(VALIDATION, validation.text())
        self._join_logs(fit.channel.sites)
        self.folder.write(RESULT, text := result.text())
        fit.forget()
        self._tidy()
        return dict(json.loads(text))

    def _tidy(self) -> None:
        self.folder.remove(checkpoint.PREVIOUS, SITES, UNDER_WAY)

    def _join_logs(self, sites: Sequence[str]) -> None:
        """Join what the sites on this machine noted of their replies."""
        if parts := [part for site in sites if (part := file_of(site, self.out / SITES)).exists()]:
            with replacing(self.folder.file(SENT)) as file:
                file.writelines(part.read_bytes() for part in parts)

    def _join_predictions(self, fit: Fit) -> Counter[str]:
        """Join the files that targets wrote on this machine, and count each one's rows.

        No prediction travels in a message.
        """
        rows: Counter[str] = Counter()
        with replacing(self.folder.file("predictions.csv")) as file:
            predictions.write_rows(file, [predictions.header(fit.plan.task)])
            for target in fit.plan.scenario.targets:
                if (part := self.out / SITES / lines_of(target)).exists():
                    file.write(lines := part.read_bytes())
                    rows[target] = lines.count(b"\n")
                    continue
                message = f'The predictions for "{target}" stay on the machine that hosts it.'
                fit.server.warn(Notice(target, "predictions-elsewhere", message))
        return rows
