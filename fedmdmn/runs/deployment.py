"""`coordinate`: a run whose sites are real, each on its own machine."""

import socket
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid, ServerApp

from fedmdmn.data import reader_class
from fedmdmn.engines.flower.certificate import Certificate, fingerprint_of
from fedmdmn.engines.flower.port import listening, serving
from fedmdmn.engines.flower.roster import Roster
from fedmdmn.engines.flower.transport import TRIES, Attendance, FleetTransport, StateLost, part
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import RunError, UserError
from fedmdmn.folders.state import state_in
from fedmdmn.privacy.masks import FEWEST
from fedmdmn.protocol.flower_private import SERVER_NODE
from fedmdmn.protocol.invitation import with_port
from fedmdmn.protocol.turns import FAILED, FINISHED
from fedmdmn.runs import journal
from fedmdmn.runs.folder import as_begun, default_folder, train_in
from fedmdmn.runs.private import run_for
from fedmdmn.runs.resolve import Resolved, resolve, validating
from fedmdmn.runs.run import Job
from fedmdmn.scenario import Scenario, files, validate
from fedmdmn.server.channel import Channel
from fedmdmn.terminal import progress_bar, say
from fedmdmn.values import Json


@dataclass(frozen=True)
class Hosting:
    """How the coordinator meets its sites."""

    state: Path
    address: str | None
    """As sites reach it. By default it is this machine's name."""
    listen: str
    certificate: tuple[Path, Path] | None
    invite: Collection[str]
    wait: float
    """The hours for which a site may be away."""

    @contextmanager
    def grid(self, resolved: Resolved) -> Iterator[Grid]:
        """Open the port, and invite the sites."""
        try:
            address = with_port(self.address or socket.gethostname())
        except ValueError as error:
            raise UserError(f"--address: {error}") from None
        port = urlsplit(f"//{address}").port or 0
        with state_in(self.state, "coordinator"), listening(self.listen, port) as listener:
            given = self.certificate
            certificate = Certificate(*given) if given else Certificate.made_in(self.state)
            tls, roster = certificate.for_serving(), Roster(self.state, resolved.sites, self.invite)
            say(f"Listening at {address}, with the certificate {fingerprint_of(certificate.pem)}.")
            for site, file in roster.invite(address, certificate.pem, resolved.scenario).items():
                say(f'Send {file} to "{site}", and to no one else.')
            with serving(listener, tls, roster) as link:
                yield link


def coordinate(
    source: str,
    hosting: Hosting,
    out: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    validates: bool = False,
) -> Json:
    """Train as `fedmdmn run` does, and return `result.json` with its "folder"."""
    resolved = _unseen(source, overrides or {})
    resolved = validating(resolved) if validates else resolved
    folder = out or default_folder(resolved.name, resume)
    scenario = as_begun(folder, resolved.scenario) if resume else resolved.scenario
    sources = len(resolved.sites) - len(scenario.targets)
    if scenario.privacy.masks is None and sources >= FEWEST and not _begun_unmasked(folder):
        privacy = scenario.privacy.model_copy(update={"masks": True})
        scenario = scenario.model_copy(update={"privacy": privacy})

    def train() -> None:
        config: Json = {"scenario": scenario.model_dump_json(), "out": str(folder)}
        with hosting.grid(replace(resolved, scenario=scenario)) as grid:
            context = Context(grid.run.run_id, SERVER_NODE, {}, RecordDict(), config)
            context.run_config["wait"] = hosting.wait
            CoordinatorApp()(grid, context)

    return train_in(folder, scenario, resume, train) | {"folder": str(folder)}


def _unseen(source: str, overrides: Mapping[str, Any]) -> Resolved:
    """A scenario whose data is elsewhere."""
    raw = files.overridden(files.read(files.locate(source)), overrides)
    if not raw.get("sites"):
        raise UserError(f"{source}: sites: a coordinator cannot see the data, so list the sites.")
    if raw.get("harm"):
        raise UserError(f"{source}: harm: faults are planted only in simulations. Remove the key.")
    data = raw.get("data")
    if isinstance(data, dict) and "kind" in data and ":" not in str(data["kind"]):
        if not (path := reader_class(data).Spec.model_fields.get("path")):
            raise UserError(f"{source}: data.kind: {data['kind']} is for simulations only.")
        if path.is_required() and "path" not in data:
            overrides = {**overrides, "data.path": "."}
    return resolve(source, overrides)


def _begun_unmasked(out: Path) -> bool:
    file = out / "scenario.yaml"
    stored = files.read(file) if file.is_file() else journal.scenario_in(out)
    return bool(stored) and not validate(Scenario, stored).privacy.masks


class CoordinatorApp(ServerApp):
    def __init__(self) -> None:
        super().__init__()
        self.main()(_main)


def _main(grid: Grid, context: Context) -> None:
    config = context.run_config
    if "wait" not in config:
        raise UserError("A run is started with `fedmdmn coordinate`: see docs/deployment.md.")
    scenario = Scenario.model_validate_json(str(config["scenario"]))
    attendance = Attendance(grid, float(config["wait"]) * 3600)
    with one_thread(), progress_bar(scenario.method, "rounds", True) as advance:
        rehearsing = partial(advance, unit="rehearsal fits")
        try:
            _train(grid, Job(scenario, Path(str(config["out"])), advance, rehearsing), attendance)
        except (RunError, UserError):
            part(grid, FAILED)
            raise
    part(grid, FINISHED)


def _train(grid: Grid, job: Job, attendance: Attendance) -> None:
    """When a site has lost what it held, carry on from the checkpoint."""
    sites = [site for site in job.scenario.sites if site not in job.scenario.exclude]
    losses: Counter[str] = Counter()
    while True:
        try:
            transport = FleetTransport(grid, sites, attendance)
            run_for(Channel(transport, job.scenario.engine.timeout), job).complete()
            return
        except StateLost as lost:
            losses[str(lost)] += 1
            if losses[str(lost)] == TRIES:
                raise RunError(
                    f"{lost} That is {TRIES} times here, so see the site's terminal. Then add "
                    "--resume to the same command to carry on."
                ) from lost
            say(f"{lost} Going back to the checkpoint.")
