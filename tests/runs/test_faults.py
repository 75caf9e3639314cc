import errno
import gc
import json
import os
import sys
from itertools import count

import psutil
import pytest
from federations import outputs, run, saved, scenario, write_sites
from processes import started

from fedmdmn import RunError
from fedmdmn.engines.local import LocalTransport
from fedmdmn.protocol.transport import Answer
from fedmdmn.runs import checkpoint
from fedmdmn.runs.folder import run_into
from fedmdmn.runs.resolve import resolve


@pytest.fixture
def keys(tmp_path):
    return scenario(write_sites(tmp_path / "sites"), rounds=4, engine={"checkpoint_seconds": 0})


def test_a_site_that_hangs_is_named(tmp_path, keys):
    run(keys, tmp_path / "warm")  # so that no import counts against the limit
    with pytest.raises(RunError, match="round 2: no answer from b within 1 s"):
        run(keys | {"method": "faulty:Hangs", "engine": {"timeout": 1}}, tmp_path / "run")


@pytest.mark.usefixtures("brief_survey")
def test_a_disk_that_fills_at_any_write_loses_one_round_at_most(tmp_path, keys, monkeypatch):
    run(keys, tmp_path / "whole")
    for room in count():
        out, writes, done = tmp_path / str(room), count(), [0]

        def fsync(handle, room=room, writes=writes):
            if next(writes) >= room:
                os.ftruncate(handle, 10)
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                run_into(out, resolve(keys), "local", False, lambda n, _, d=done: d.append(n))
                break
            except RunError as error:
                assert "No space left" in str(error) and "--resume" in str(error)
        found = checkpoint.read(out)
        assert (found.snapshot.done if found else 0) >= done[-1] - 1
        run(keys, out, resume=True)
        assert outputs(out) == outputs(tmp_path / "whole")
    assert room > 8


KILLS = """
import os, random, signal, sys, time
from pathlib import Path
from federations import run

def child(out):
    if not (pid := os.fork()):
        run(sys.argv[1], out, resume=True)
        os._exit(0)
    return pid

run(sys.argv[1], "whole")
began = time.monotonic()
os.waitpid(child("timed"), 0)
seconds, moments, kills = time.monotonic() - began, random.Random(0), 0
while kills < 20:
    pid = child(f"killed{kills}")
    time.sleep(moments.uniform(0, seconds))
    os.kill(pid, signal.SIGKILL)
    if os.waitpid(pid, 0)[1] == signal.SIGKILL:
        kills += 1
    else:  # it had finished
        Path(f"killed{kills}").rename(f"finished{pid}")
        seconds *= 0.9
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_twenty_runs_killed_at_random_moments_each_resume_to_the_same_bits(tmp_path, keys):
    brief = {"method": "mdmn-plus", "rounds": 6, "preset": "few-exchanges"}
    file = saved(keys | brief, tmp_path / "s.yaml")
    with started(["python", "-c", KILLS, file], tmp_path) as (killer, _):
        assert killer.wait() == 0
    reached = set()
    for out in (tmp_path / f"killed{kill}" for kill in range(20)):
        reached.add(found.snapshot.done if (found := checkpoint.read(out)) else None)
        run(file, out, resume=True)
        assert outputs(out) == outputs(tmp_path / "whole")
    assert len(reached) > 2


@pytest.mark.usefixtures("brief_survey")
def test_memory_is_flat_over_hundreds_of_rounds(tmp_path, keys):
    seen = {}

    def on_round(done, total):
        if done in (100, 400):
            gc.collect()
            sys._clear_type_cache()  # it keeps up to 4,096 names that C code has looked up
            own = psutil.Process().memory_info()  # less the libraries that a checkpoint pages in
            seen[done] = own.rss - getattr(own, "shared", 0), sys.getallocatedblocks()

    # A site's log waits in memory for the next checkpoint, so the clock must not decide those.
    changes = {"rounds": 400, "train.local_steps": 1, "engine.checkpoint_seconds": 0}
    run_into(tmp_path / "run", resolve(keys, changes), "local", False, on_round)
    assert seen[400][0] - seen[100][0] < 4e6
    assert seen[400][1] - seen[100][1] < 300  # one Python object kept a round would fail this


def without(key):
    return lambda note: {k: v for k, v in note.items() if k != key}


@pytest.mark.usefixtures("brief_survey")
@pytest.mark.parametrize(
    ("exchange", "site", "spoil", "message"),
    [
        ("describe", "b", lambda n: n | {"rows": -1}, "rows: Input should be greater"),
        ("describe", "b", lambda n: n | {"labels": {"0": "many"}}, "its labels are malformed"),
        ("describe", "b", lambda n: n | {"labels": None}, "its labels are malformed"),
        ("describe", "b", lambda n: n | {"summary": {"sums": {}}}, "its inputs are malformed"),
        ("prepare", "b", lambda n: {"device": ["cpu"]}, "device"),
        ("steps.train", "b", lambda n: {"rows": "1,2,3"}, "text that was not declared"),
        ("validate", "b", lambda n: n | {"loss": float("nan")}, "non-finite value NaN"),
        ("validate", "t", lambda n: n | {"predicted_shares": [1.0]}, "2 shares"),
        ("score", "b", lambda n: n | {"accuracy": 1.5}, "accuracy"),
        ("score", "b", lambda n: n | {"accuracy": None}, "accuracy is missing"),
        ("score", "t", lambda n: n | {"confusion": [[1]]}, "not 2 by 2"),
        ("score", "t", without("trivial"), "trivial score"),
        ("score", "t", lambda n: [n], "cannot be read"),
    ],
)
def test_a_malformed_reply_is_refused_by_site_name(
    tmp_path, keys, monkeypatch, exchange, site, spoil, message
):
    deliver = LocalTransport.deliver

    def spoilt(self, calls, timeout):
        replies = deliver(self, calls, timeout)
        for call, own in zip(calls, replies, strict=True):
            if call.note["exchange"] == exchange:
                text = json.dumps(spoil(json.loads(own[site].text)))
                own[site] = Answer(text, own[site].tensors)
        return replies

    monkeypatch.setattr(LocalTransport, "deliver", spoilt)
    with pytest.raises(RunError, match=f'site "{site}", .*{message}'):
        run(keys, tmp_path / "run")
