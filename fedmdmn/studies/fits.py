"""Make a trial in this process: as an ordinary run, or as a bare fit on one shared federation."""

from pathlib import Path

from fedmdmn.clients.row_cache import RowCache
from fedmdmn.engines.local import LocalTransport
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import NothingToLearn, RunError, UserError
from fedmdmn.files import write_atomically
from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.rehearsals import Rehearser
from fedmdmn.results.run import FitScores
from fedmdmn.results.sites import Target
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import Resolved
from fedmdmn.server.channel import Channel
from fedmdmn.server.federation import Federation
from fedmdmn.studies.trials import Trial

Fault = UserError | RunError


class Fitter:
    """Its sites, which are all those of `base`, read their rows once for every trial."""

    def __init__(self, base: Resolved) -> None:
        self.cache = RowCache()
        transport = LocalTransport([{"site": site} for site in base.sites], self.cache)
        channel = Channel(transport, base.scenario.engine.timeout)
        self.federation = Federation(channel, base.scenario)

    def attempt(self, out: Path, trial: Trial) -> Fault | None:
        """Make or finish a trial. A fault is returned, so that the others go on."""
        try:
            self.make(out, trial)
        except (UserError, RunError) as error:
            return type(error)(str(error))  # without the traceback, which holds the run's data
        except Exception as error:
            return RunError(f"{type(error).__name__}: {error}")
        return None

    def make(self, out: Path, trial: Trial) -> None:
        if not trial.bare:
            folder = out / trial.folder
            run_into(folder, trial.resolved, "local", resume=True, cache=self.cache, in_batch=True)
            return
        with one_thread():
            try:
                result = self._scores(trial)
            except NothingToLearn as error:
                result = FitScores(run=trial.title, untrained=str(error))
        (out / trial.file).parent.mkdir(exist_ok=True)
        write_atomically(out / trial.file, result.text())

    def _scores(self, trial: Trial) -> FitScores:
        """The targets' part of the `result.json` that a run would write."""
        federation, scenario = self.federation, trial.resolved.scenario
        roles = {key: value for key, value in scenario if key not in ("method", "exclude")}
        rehearser = Rehearser(federation, roles | {"sources": trial.resolved.sites})
        fitted = federation.fit(**rehearser.keys(chosen(rehearser, scenario.method).candidate))
        scores = fitted.score(scenario.targets)
        targets = {site: Target.model_validate(own) for site, own in scores.items()}
        return FitScores(run=trial.title, targets=targets, jackknife=fitted.jackknife())
