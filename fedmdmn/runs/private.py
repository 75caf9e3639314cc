"""A run under `privacy.epsilon`: a census, the steps, and the targets' scores. Nothing else.

It has no checkpoint. A resume asks every question again, and each site repeats the answers that it
has already paid for, so the run comes to where it was at no cost.
"""

import json
import secrets
import time

from fedmdmn import predictions
from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.errors import Notice, RunError, UserError, listing
from fedmdmn.files import write_atomically
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.methods.private.census import Taken
from fedmdmn.methods.private.cohort import allowance
from fedmdmn.methods.private.descent import Private
from fedmdmn.methods.private.tally import unscored
from fedmdmn.models import store
from fedmdmn.privacy.noise import epsilon_of
from fedmdmn.results.run import Chosen, RunResult, Spent
from fedmdmn.results.sites import Bound, SiteScores, Target
from fedmdmn.runs.journal import SITES
from fedmdmn.runs.public_plan import public_plan
from fedmdmn.runs.results import head_of
from fedmdmn.runs.run import BASIS, RESULT, Job, Run
from fedmdmn.scenario import Scenario, files, validate
from fedmdmn.seeds import seed_of
from fedmdmn.server import masking
from fedmdmn.server.channel import Channel
from fedmdmn.server.enrol import Enrolment
from fedmdmn.server.fit import Fit
from fedmdmn.values import Json

_TICKET, _CENSUS = "ticket", "census"
_NO_BUDGET = "a source's budget under privacy.epsilon all goes to training."
_LEFT_OUT = (
    "The sources' budgets all go to the model. So there are no distances between sites, no "
    "forecast, no learning curve, no scores at the sources and no checks of one site against "
    "another. Every count and score has noise, and counts patients."
)


def run_for(channel: Channel, job: Job) -> Run:
    return (PrivateRun if job.scenario.privacy.epsilon else Run)(channel, job)


def _method(fit: Fit) -> Private:
    assert isinstance(fit.method, Private)
    return fit.method


class PrivateRun(Run):
    def complete(self) -> Json:
        self.job.training.clear()
        taken = self._census()
        fit = self._fit(taken.plan)
        _method(fit).begin(taken)
        with fit.held():
            fit.train(self._on_round)
            self.job.training.clear()
            scores = _method(fit).tally.scores(fit.server, fit.model)
        fit.see_off(fit.plan.sites)
        store.write(self.folder.file("model.safetensors"), fit.model, fit.plan.card())
        self.folder.write(BASIS, TrackRecord(shortage=_NO_BUDGET).model_dump_json())
        self._join_predictions(fit)
        for name, table in fit.method.tables(fit.server).items():
            predictions.write_csv(self.folder.file(name), table)
        self._join_logs(fit.plan.sites)
        result = self._result(fit, scores)
        self.folder.write(RESULT, result.text())
        self._tidy()
        return result.plain()

    def _fit(self, plan: Plan) -> Fit:
        generated = [s for s in open_reader(plan.scenario.data).generated() if s in plan.sites]
        return self.federation.begin(Enrolment(plan, {}, [], generated, []))

    def _census(self) -> Taken:
        """Nothing is written until the sites have read their files, and nothing spent till then."""
        scenario, own = self.job.scenario, self.out / SITES
        if begun := "scenario.yaml" in self.folder.names():
            self._require_same(scenario)
        ticket = (own / _TICKET).read_text("utf-8") if begun else secrets.token_hex(16)
        plan = public_plan(scenario, self.federation.channel.sites)
        masking.require_enough(plan)
        fit = self._fit(plan.model_copy(update={"ticket": ticket}))
        with fit.held():
            self.folder.file(SITES).mkdir(exist_ok=True)
            write_atomically(own / _TICKET, ticket)
            self.folder.write("scenario.yaml", files.to_yaml(scenario))
            taken = _method(fit).census.take(fit.server)
        found = str(seed_of(taken.plan.rows, taken.means.tolist()))
        if (own / _CENSUS).exists() and (own / _CENSUS).read_text("utf-8") != found:
            raise RunError(
                "a site has lost its record of what this run spent, so it has now spent more than "
                "privacy.epsilon, and the run cannot go on."
            )
        write_atomically(own / _CENSUS, found)
        return taken

    def _require_same(self, scenario: Scenario) -> None:
        before = validate(Scenario, files.read(self.out / "scenario.yaml"))
        if changed := files.differences(files.as_read(before), files.as_read(scenario)):
            raise UserError(
                f"{self.out}: {listing(changed)} changed since this run began. Resume it as it "
                "was, or start a new run with another --out."
            )
        if not (self.out / SITES / _TICKET).exists():
            raise UserError(
                f"{self.out}: the record of what this run spent is gone, so carrying on would "
                "spend privacy.epsilon again. To do that, start a new run with another --out."
            )

    def _on_round(self, fit: Fit) -> None:
        if not fit.done:
            self.seconds["startup"] = time.perf_counter() - self.began
            self.job.training.set()
        self.seconds["rounds"] = time.perf_counter() - self.began - self.seconds["startup"]
        rounds = (json.dumps({"round": done + 1}) + "\n" for done in range(fit.done))
        self.folder.write("metrics.jsonl", "".join(rounds))
        if fit.done:
            self.job.watcher.after_round(fit)
        self.job.on_round(fit.done, fit.plan.rounds)
        if self.job.stop.is_set():
            raise KeyboardInterrupt

    def _result(self, fit: Fit, scores: Json) -> RunResult:
        plan, asked, channel, method = fit.plan, self.job.scenario, fit.channel, _method(fit)
        patients = dict(zip(plan.sites, plan.rows, strict=True))
        shares = (method.weights * method.patients).tolist()
        weights = {site: round(shares[plan.index[site]], 6) for site in plan.sources}
        spent: Json = {"epsilon": epsilon_of(allowance(plan), asked.privacy.delta)}
        columns = listing(plan.inputs.preprocessing["needs"], 24)
        unknown = Bound(source_error=None, distance=None)
        result = RunResult(
            **head_of(fit, asked),
            reference=None,
            rounds=plan.rounds,
            targets={
                site: Target(**scores[site], scored_rows_were_adapted_to=True, bound=unknown)
                for site in plan.targets
            },
            sources={
                s: SiteScores(**unscored(plan, patients[s], _NO_BUDGET)) for s in plan.sources
            },
            every_row=True,
            matching_weights={},
            distances={},
            distance_errors={},
            noise_floors={},
            trained_weights=dict.fromkeys(plan.targets, weights),
            trained_by="labels",
            source_weights=weights,
            own_models=[],
            warnings=[
                Notice(None, "left-out", _LEFT_OUT),
                Notice(None, "codebook", f"Only the codebook's columns are inputs: {columns}."),
                *self.job.notices,
                *fit.server.notices,
            ],
            exchanges=channel.exchanges,
            privacy=Spent(
                **asked.privacy.model_dump() | spent | {"masks": bool(asked.privacy.masks)}
            ),
            stacked=False,
            seconds={part: round(seconds, 3) for part, seconds in self.seconds.items()},
        )
        if asked.method != method.name:
            why = "Under privacy.epsilon there is no budget for rehearsals, or for adapting."
            result.chosen = Chosen(method=method.name, variant=method.name, why=why)
        return result
