"""Make a trial in this process: as an ordinary run, or as a bare fit on one shared federation."""

import logging
from pathlib import Path

from fedmdmn.clients.row_cache import RowCache
from fedmdmn.engines.local import LocalTransport
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import NothingToLearn, RunError, UserError
from fedmdmn.files import write_atomically
from fedmdmn.forecast.choice import chosen
from fedmdmn.forecast.rehearsals import Rehearser
from fedmdmn.results.run import FitScores
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import Resolved
from fedmdmn.server.channel import Channel
from fedmdmn.server.federation import Federation
from fedmdmn.studies.probing import Probing, to_train
from fedmdmn.studies.trials import Trial
from fedmdmn.values import Json

Fault = UserError | RunError


class Fitter:
    """Its sites, which are all those of `base`, read their rows once for every trial."""

    def __init__(self, base: Resolved) -> None:
        self.cache = RowCache()
        transport = LocalTransport([{"site": site} for site in base.sites], self.cache)
        channel = Channel(transport, base.scenario.engine.timeout)
        self.federation = Federation(channel, base.scenario)
        self._said: set[str] = set()

    def _is_new(self, record: logging.LogRecord) -> bool:
        """Each ordinary run has sites of its own, which would repeat their warnings."""
        new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return new

    def attempt(self, out: Path, trial: Trial) -> Fault | None:
        """Make or finish a trial. A fault is returned, so that the others go on."""
        (of_sites := logging.getLogger("fedmdmn.site")).addFilter(self._is_new)
        try:
            self.make(out, trial)
        except (UserError, RunError) as error:
            return type(error)(str(error))  # without the traceback, which holds the run's data
        except Exception as error:
            return RunError(f"{type(error).__name__}: {error}")
        finally:
            of_sites.removeFilter(self._is_new)
        return None

    def make(self, out: Path, trial: Trial) -> None:
        if not trial.bare:
            keys: Json = {"cache": self.cache, "watcher": Probing(trial, self.federation)}
            run_into(out / trial.folder, to_train(trial), "local", True, in_batch=True, **keys)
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
        federation, resolved = self.federation, to_train(trial)
        scenario, probing = resolved.scenario, Probing(trial, federation)
        roles = {key: value for key, value in scenario if key not in ("method", "exclude")}
        rehearser = Rehearser(federation, roles | {"sources": resolved.sites})
        fitted = federation.fit(**rehearser.keys(chosen(rehearser, scenario.method).candidate))
        targets, changes = (
            probing.scores(fitted),
            probing.at_targets(fitted).jackknife(fitted.model),
        )
        return FitScores(run=trial.title, targets=targets, jackknife=changes)
