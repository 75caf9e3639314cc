"""A coordinator's run on a real SuperLink, whose sites are SuperNodes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid

from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import Notice, RunError, UserError
from fedmdmn.privacy.masks import FEWEST
from fedmdmn.runs import journal
from fedmdmn.runs.folder import as_begun, default_folder, train_in
from fedmdmn.runs.private import run_for
from fedmdmn.runs.resolve import resolve
from fedmdmn.runs.run import Job
from fedmdmn.scenario import Scenario, Settings, files, validate
from fedmdmn.server.channel import Channel
from fedmdmn.server.discovery import discover
from fedmdmn.server.site_keys import read_keys
from fedmdmn.server.superlink import SiteGone, SuperLinkTransport
from fedmdmn.values import Json

KEYS = "site-keys"
TRIES = 3
"""A SuperNode that goes this often in the same round is dying of its work."""
OPEN = Notice(
    None,
    "open-federation",
    "The sites are not authenticated: any node that reaches the SuperLink can say that it is one. "
    f"Put each site's public key in {KEYS}/SITE.pub, in the SuperLink's folder.",
)


class RunSettings(Settings):
    """`flwr run`'s `--run-config`. Paths are on the SuperLink's machine."""

    scenario: str
    out: str = ""
    resume: bool = False
    keys: str = ""


def coordinate(grid: Grid, context: Context) -> Json:
    """Train as `fedmdmn run` does, and return `result.json` with its "folder"."""
    settings = validate(RunSettings, dict(context.run_config), "--run-config")
    if not files.read(files.locate(settings.scenario)).get("sites"):
        raise UserError(
            f"{settings.scenario}: sites: a coordinator cannot see the data, so list the sites."
        )
    resolved = resolve(settings.scenario)
    scenario = resolved.scenario
    if scenario.train.stacked:
        raise UserError(f"{settings.scenario}: train.stacked: real sites step apart. Remove it.")
    out = Path(settings.out or default_folder(resolved.name, settings.resume)).resolve()
    scenario = as_begun(out, scenario) if settings.resume else scenario
    if scenario.privacy.masks is None and not (settings.resume and _begun_unmasked(out)):
        scenario = _with_masks(scenario, resolved.sites)
    keys = settings.keys or (KEYS if Path(KEYS).exists() else None)
    owners = read_keys(Path(keys), resolved.sites) if keys else None
    if not owners:
        _say(f"Warning ({OPEN.kind}): {OPEN.message}")
    job = Job(
        scenario,
        out,
        on_round=lambda done, rounds: _say(f"{done}/{rounds} rounds"),
        on_rehearsal=lambda made, planned, unit="rehearsals": _say(f"{made}/{planned} {unit}"),
        notices=[] if owners else [OPEN],
    )
    result = train_in(
        out, scenario, settings.resume, lambda: _train(grid, job, resolved.sites, owners)
    )
    return result | {"folder": str(out)}


def _begun_unmasked(out: Path) -> bool:
    file = out / "scenario.yaml"
    stored = files.read(file) if file.is_file() else journal.scenario_in(out)
    return bool(stored) and not validate(Scenario, stored).privacy.masks


def _with_masks(scenario: Scenario, sites: Sequence[str]) -> Scenario:
    """Secure sums, if there are sources enough to hide one among."""
    if len(sites) - len(scenario.targets) < FEWEST:
        return scenario
    privacy = scenario.privacy.model_copy(update={"masks": True})
    return scenario.model_copy(update={"privacy": privacy})


def _say(line: str) -> None:
    print(line, flush=True)


def _train(grid: Grid, job: Job, sites: Sequence[str], owners: dict[bytes, str] | None) -> None:
    """When a site goes, wait for it to rejoin, and carry on from the checkpoint."""
    timeout, again = job.scenario.engine.timeout, "run again with resume=true"
    losses: Counter[str] = Counter()
    nodes = discover(grid, sites, owners, timeout)
    while True:
        try:
            with one_thread():
                run_for(Channel(SuperLinkTransport(grid, nodes), timeout), job).complete()
            return
        except SiteGone as error:
            gone = str(error)
        losses[gone] += 1
        if losses[gone] == TRIES:
            raise RunError(f"{gone} That is {TRIES} times. See its log, and {again}.")
        _say(f"{gone} Waiting up to {timeout:g} s for it to rejoin.")
        try:
            nodes = discover(grid, sites, owners, timeout)
        except RunError as error:
            raise RunError(f"{gone} Then, {error} Start it, and {again}.") from error
        _say("Every site is there. Going back to the checkpoint.")
