"""Start a Ray cluster that talks to nothing beyond loopback, or join the user's own."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fedmdmn.data import given
from fedmdmn.engines.ray import cleanup
from fedmdmn.engines.ray.private import lean_and_local, reread_token
from fedmdmn.errors import UserError
from fedmdmn.memory import keep_freed_memory
from fedmdmn.quiet import ENVIRONMENT

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_GPUS_VISIBLE = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                del os.environ[key]
            else:
                os.environ[key] = value


def worker_settings(address: str | None) -> dict[str, Any]:
    """What `settle_in` needs, in a worker of a cluster that `cluster` started."""
    here = {"home": str(Path.home()), "path": [p or str(Path.cwd()) for p in sys.path]}
    return {"given": given.current()} | ({} if address else here)


def worker_options(settings: dict[str, Any]) -> dict[str, Any]:
    """A worker requests no GPU, or Ray would pack them all onto the first. It chooses its own."""
    joined = (
        {} if "home" in settings else {"runtime_env": {"env_vars": _GPUS_VISIBLE | _ONE_THREAD}}
    )
    return {"num_cpus": 0, **joined}


def settle_in(settings: dict[str, Any]) -> None:
    """In a worker: the user's own home and import path, rather than those of Ray's daemons."""
    keep_freed_memory()
    given.adopt(settings["given"])
    if "home" in settings:
        os.environ["HOME"] = settings["home"]
        sys.path[:] = dict.fromkeys([*settings["path"], *sys.path])


@contextmanager
def _own_sigterm_handler_kept() -> Iterator[None]:
    """Ray replaces the process's handler, and does not put it back."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before)


@contextmanager
def _swept_afterwards() -> Iterator[str]:
    """Yield a new folder. It goes, with every process marked as its own, however we end."""
    folder = tempfile.mkdtemp(prefix="fmd")
    command = [sys.executable, "-P", cleanup.__file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield folder


@contextmanager
def _with_a_token() -> Iterator[None]:
    """Other users of this machine can reach loopback, and a cluster runs whatever it is sent."""
    try:
        with _environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}):
            reread_token()
            yield
    finally:
        reread_token()


@contextmanager
def cluster(address: str | None, workers: int) -> Iterator[Any]:
    """Yield the `ray` module, connected. A cluster started here is stopped here."""
    local = {} if address else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    make_record = logging.getLogRecordFactory()
    with _environment(local):
        import ray
    logging.setLogRecordFactory(make_record)  # the import replaces the caller's
    if ray.is_initialized():
        yield ray
        return
    quietly = {"logging_level": logging.ERROR, "log_to_driver": False}
    guarded = nullcontext() if address else _with_a_token()
    with _own_sigterm_handler_kept(), guarded, _swept_afterwards() as private:
        try:
            if address:
                _join(ray, address, quietly)
            else:
                # Ray's head asks cloud metadata addresses where it is, unless this file exists.
                Path(private, "ray_bootstrap_config.yaml").write_text("{}")
                # Without SPT_NOENV, a process that retitles itself overwrites the mark.
                own = {"HOME": private, cleanup.MARK: private, "SPT_NOENV": "1"} | _GPUS_VISIBLE
                with _environment(ENVIRONMENT | _ONE_THREAD | local | own), lean_and_local():
                    ray.init(
                        address="local",
                        num_cpus=workers,
                        include_dashboard=False,
                        object_store_memory=2**30,
                        _node_ip_address="127.0.0.1",
                        _temp_dir=private if len(private) < 40 else None,
                        _system_config={
                            "enable_worker_prestart": False,
                            "task_events_report_interval_ms": 0,
                            "enable_metrics_collection": False,
                            "max_direct_call_object_size": 2**22,
                        },
                        **quietly,
                    )
            yield ray
        finally:
            ray.shutdown()


def _join(ray: Any, address: str, quietly: dict[str, Any]) -> None:
    try:
        place = urlsplit(address if "//" in address else f"//{address}")
        if place.hostname and place.port:  # Ray itself would keep trying for minutes
            socket.create_connection((place.hostname, place.port), timeout=10).close()
        with _environment(_GPUS_VISIBLE):
            ray.init(address=address, **quietly)
    except (OSError, ValueError) as error:
        raise UserError(
            f'engine.address: no Ray cluster answers at "{address}". Start one, or remove the key.'
        ) from error
