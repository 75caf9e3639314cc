"""Real commands on real Ray clusters. Each start is slow, so each test makes several claims."""

import ipaddress
import os
import re
import shutil
import signal
import socket
from contextlib import contextmanager

import pytest
from federations import (
    COMMAND,
    outputs,
    run,
    saved,
    scenario,
    wait_until,
    write_sites,
)
from machines import isolation, machines, passed_in_isolation
from processes import started

from fedmdmn import UserError
from fedmdmn.runs import checkpoint

ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')


@pytest.fixture
def keys(tmp_path):
    data = write_sites(tmp_path / "sites", modality="image")
    return scenario(data, method="faulty:Held", rounds=5)


@pytest.fixture
def expected(tmp_path, keys):
    run(keys, tmp_path / "local")
    return outputs(tmp_path / "local")


@contextmanager
def held_in_round_three(folder, keys, **engine):
    command = [
        "fedmdmn",
        "run",
        saved(keys | {"engine": engine}, folder / "s.yaml"),
        "--out",
        "ray",
    ]
    with started(command, folder, HOLD=str(folder / "hold")) as (process, family):
        wait_until(lambda: (folder / "hold").exists() or process.poll() is not None, "round 3")
        assert any("raylet" in member.name() for member in family())
        yield process, family


def test_a_killed_worker_is_replaced_and_ctrl_c_leaves_a_checkpoint_and_no_bit_changes(
    tmp_path, keys, expected
):
    def workers():
        return [member for member in family() if "_Worker" in " ".join(member.cmdline())]

    engine = {"workers": 2, "checkpoint_seconds": 9999}
    with held_in_round_three(tmp_path, keys, **engine) as (driver, family):
        first, other = workers()
        first.kill()
        (tmp_path / "hold").unlink()
        wait_until(lambda: (tmp_path / "hold").exists(), "round 3, from the checkpoint")
        assert len(workers()) == 2 and other in workers()

        with pytest.raises(UserError, match="another run is writing here"):
            run(keys, tmp_path / "ray", resume=True)
        os.killpg(driver.pid, signal.SIGINT)
        (tmp_path / "hold").unlink()
        assert driver.wait(240) == 130
        wait_until(lambda: not family(), "every process to end", 60)
    log = (tmp_path / "log").read_text()
    assert "--resume" in log and "Traceback" not in log
    assert checkpoint.read(tmp_path / "ray").snapshot.done == 3
    run(keys, tmp_path / "ray", resume=True)
    assert outputs(tmp_path / "ray") == expected


def test_a_killed_run_leaves_no_process_and_one_worker_changes_no_bit(tmp_path, keys, expected):
    with held_in_round_three(tmp_path, keys, workers=1, checkpoint_seconds=0) as (driver, family):
        driver.kill()
        wait_until(lambda: not family(), "every process to end", 30)
    assert checkpoint.read(tmp_path / "ray").snapshot.done == 2
    run(keys, tmp_path / "ray", resume=True)
    assert outputs(tmp_path / "ray") == expected


def beyond_loopback(trace):
    """The lines of an strace log that reach for another machine, or for any name server."""

    def outside(port, host):
        address = ipaddress.ip_address(host)
        return port == "53" or not (getattr(address, "ipv4_mapped", None) or address).is_loopback

    return [
        line
        for line in trace.splitlines()
        if "io.systemd.Resolve" in line or any(outside(*hit) for hit in ADDRESS.findall(line))
    ]


def test_the_reader_of_traces_notices_connections_and_look_ups():
    four = '7 connect(3, {{sa_family=AF_INET, sin_port=htons({}), sin_addr=inet_addr("{}")}}, 16)'
    six = (
        "7 sendto(3, {{sa_family=AF_INET6, sin6_port=htons(80), sin6_flowinfo=htonl(0), "
        'inet_pton(AF_INET6, "{}", &sin6_addr), sin6_scope_id=0}}, 28)'
    )
    bad = [four.format(80, "192.0.2.1"), four.format(53, "127.0.0.53")]
    bad += [six.format("2001:db8::1"), six.format("::ffff:192.0.2.1")]
    good = [four.format(6379, "127.0.0.1"), six.format("::1"), six.format("::ffff:127.0.0.1")]
    assert beyond_loopback("\n".join(good + bad)) == bad


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_default_run_stays_on_loopback_and_gives_the_local_engines_bits(tmp_path, keys, expected):
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "-qq", "--seccomp-bpf", "-s", "64", "-e", calls, "-o", "trace"]
    command = [*COMMAND, "run", saved(keys, tmp_path / "s.yaml")]
    with started([*isolation(), *strace, *command], tmp_path) as (process, family):
        assert process.wait(400) == 0
        assert not family()
    trace = (tmp_path / "trace").read_text(errors="replace")
    assert beyond_loopback(trace) == []
    assert len({line.split()[0] for line in trace.splitlines() if ADDRESS.search(line)}) > 3
    assert outputs(tmp_path / "runs/s") == expected
    assert (tmp_path / "runs/s/report.html").exists()


JOIN = """
import sys, fedmdmn, faulty
fedmdmn.run(sys.argv[1], "joined", report=False)
faulty.hang_then_die(sys.argv[1])
"""


def test_two_machines_read_their_own_sites_give_the_same_bits_and_name_a_fault(
    tmp_path, keys, expected, request
):
    if passed_in_isolation(request):
        return
    hosts, log = {"head": "t", "other": "ab"}, tmp_path / "log"
    keys["data"]["kind"] = "faulty:Traced"
    with machines(tmp_path, hosts, TRACE=str(tmp_path / "trace")) as (address, quiet):
        keys |= {"engine": {"address": address}, "sites": ["a", "b", "t"]}
        command = ["python", "-c", JOIN, saved(keys, tmp_path / "s.yaml")]
        with started(command, tmp_path, MACHINE="driver", **quiet) as (driver, _):
            assert driver.wait(600) == 0
    assert outputs(tmp_path / "joined") == expected
    assert set((tmp_path / "trace").read_text().splitlines()) == {"a other", "b other", "t head"}
    assert "round 2: no answer from b within 1 s" in log.read_text()
    assert re.search("round 2: the worker that hosts a, b was lost .* 3 times", log.read_text())


def test_an_address_where_nothing_answers_is_the_users_mistake(tmp_path, keys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        engine = {"address": f"127.0.0.1:{deaf.getsockname()[1]}"}
        with pytest.raises(UserError, match="no Ray cluster answers"):
            run(keys | {"engine": engine}, tmp_path / "run", engine="ray")


WITHOUT_THE_TOKEN = """
import os, grpc
from fedmdmn.engines.ray.cluster import cluster
with cluster(None, 1) as ray, grpc.insecure_channel(ray.get_runtime_context().gcs_address) as line:
    ask = line.unary_unary("/ray.rpc.NodeInfoGcsService/GetClusterId")
    ask(b"", metadata=[("authorization", "Bearer " + os.environ["RAY_AUTH_TOKEN"])])
    try:
        ask(b"")
    except grpc.RpcError as error:
        print(error.code())
print("RAY_AUTH_TOKEN" in os.environ)
"""


def test_our_cluster_refuses_a_caller_without_its_token(tmp_path):
    with started(["python", "-c", WITHOUT_THE_TOKEN], tmp_path) as (process, _):
        assert process.wait(200) == 0
    assert (tmp_path / "log").read_text().split()[-2:] == ["StatusCode.UNAUTHENTICATED", "False"]
