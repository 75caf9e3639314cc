"""One run into one folder: what may be overwritten, and what Ctrl-C does."""

import json
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from fedmdmn.clients.row_cache import RowCache
from fedmdmn.clients.site_fit import device_for
from fedmdmn.engines import require_engine
from fedmdmn.engines.simulation import simulate
from fedmdmn.errors import UserError
from fedmdmn.folders import Folder
from fedmdmn.runs import checkpoint, journal
from fedmdmn.runs.journal import SITES
from fedmdmn.runs.private import run_for
from fedmdmn.runs.resolve import Resolved, as_today
from fedmdmn.runs.run import RESULT, Job, Watcher
from fedmdmn.scenario import Scenario, files, validate
from fedmdmn.scenario.stored import AS_IT_WAS, as_stored
from fedmdmn.server.channel import Channel
from fedmdmn.terminal import Advance, unheard
from fedmdmn.values import Json


def default_folder(name: str, resume: bool) -> Path:
    """The first free of `runs/NAME`, `runs/NAME-2`, ...; to resume, the last one in use."""
    last = Path("runs", name)
    for folder in (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1)):
        if not folder.exists():
            break
        last = folder
    return last if resume else folder


def as_begun(out: Path, scenario: Scenario) -> Scenario:
    """With what the run in `out` did before there was a key for it, unless the key is now given."""
    if (out / "scenario.yaml").is_file():
        stored = files.read(out / "scenario.yaml")
    else:
        stored = journal.scenario_in(out)
    if not stored:
        return scenario
    released = "privacy" not in stored  # and so begun when mdmn was the default
    if released and stored.get("method") == "mdmn" and "method" not in scenario.model_fields_set:
        options = {name: own for name, own in scenario.options.items() if name != "auto"}
        options.setdefault("mdmn", {})
        scenario = as_today(scenario.model_copy(update={"method": "mdmn", "options": options}))
    lacking = AS_IT_WAS.keys() - stored.keys() - scenario.model_fields_set
    then = validate(Scenario, dict(scenario) | {key: AS_IT_WAS[key] for key in lacking})
    return scenario.model_copy(update={key: getattr(then, key) for key in lacking})


def _result_in(folder: Folder) -> Json | None:
    """A finished run's. A damaged one is removed, and the checkpoint will write it again."""
    if RESULT not in folder.names():
        return None
    try:
        return dict(json.loads((folder.path / RESULT).read_bytes()))
    except ValueError:
        folder.remove(RESULT)
        return None


def _refuse_to_overwrite(folder: Folder, resume: bool) -> None:
    out, held = folder.path, [name for name in folder.names() if not name.startswith(".")]
    # A list outlives `rm *`, and the user may then have put a file of their own under our name.
    if not held or ("metrics.jsonl" in held and "scenario.yaml" not in held):
        if not folder.looks_empty():
            raise folder.refusal()
    elif not resume:
        raise UserError(
            f"{out}: a finished run is here. Choose another --out, or delete it."
            if RESULT in held
            else f"{out}: an unfinished run is here. Add --resume, or choose another --out."
        )


def _refuse_other_settings(out: Path, scenario: Scenario) -> None:
    before = as_today(validate(Scenario, as_stored(files.read(out / "scenario.yaml"))))
    if changed := files.differences(files.as_read(before), files.as_read(scenario)):
        raise UserError(
            f"{out}: the finished run here has other settings ({', '.join(changed)}). Choose "
            "another --out."
        )


@contextmanager
def _stopping_cleanly(job: Job) -> Iterator[None]:
    """Ctrl-C or SIGTERM ends the round and saves it; a second one stops at once."""

    def stop(number: int, frame: object) -> None:
        if job.stop.is_set() or not job.training.is_set():
            raise KeyboardInterrupt
        job.stop.set()

    main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, stop) for n in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def run_into(
    out: Path,
    resolved: Resolved,
    engine: str,
    resume: bool,
    on_round: Callable[[int, int], None] = lambda done, rounds: None,
    cache: RowCache | None = None,
    on_rehearsal: Advance = unheard,
    in_batch: bool = False,
    watcher: Watcher | None = None,
) -> Json:
    """Train, or finish training, and return `result.json`."""
    scenario = as_begun(out, resolved.scenario) if resume else resolved.scenario
    require_engine(engine)
    if not scenario.engine.address:
        device_for(scenario.device, 0)
    job = Job(scenario, out, on_round, on_rehearsal, watcher=watcher or Watcher(), checked=in_batch)

    def work(channel: Channel) -> None:
        with _stopping_cleanly(job):
            run_for(channel, job).complete()

    return train_in(
        out,
        scenario,
        resume,
        lambda: simulate(engine, scenario, resolved.sites, out / SITES, work, cache),
    )


def train_in(out: Path, scenario: Scenario, resume: bool, train: Callable[[], None]) -> Json:
    """Hold the folder and call `train`, which only checks a finished run. Returns its result."""
    with Folder(out, "run").held("add --resume to carry on") as folder:
        _refuse_to_overwrite(folder, resume)
        if (result := _result_in(folder)) is not None:
            _refuse_other_settings(out, scenario)
            if checkpoint.read(out) is None:
                logging.getLogger("fedmdmn").warning(
                    "%s: its checkpoint is gone, so its data cannot be compared with today's.", out
                )
                return result
        train()
        return dict(json.loads((out / RESULT).read_bytes()))
