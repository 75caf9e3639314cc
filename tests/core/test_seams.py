"""What a plug-in does with the framework's objects has the effect that it seems to have."""

import json
import shutil

import pytest
from federations import crash_after, outputs, run, scenario, write_sites
from seams import SECRET

import fedmdmn
from fedmdmn import RunError, stamp
from fedmdmn.engines.local import LocalTransport
from fedmdmn.server.channel import Caller
from fedmdmn.studies import trials


@pytest.fixture
def keys(tmp_path):
    return scenario(write_sites(tmp_path / "sites"), method="seams:Plain", rounds=4)


@pytest.mark.parametrize("habit", ["names", "in place", "zero first", "zero each step"])
def test_a_habit_changes_neither_the_model_nor_the_result(tmp_path, keys, habit):
    plain = run(keys, tmp_path / "plain")
    keys["options"] = {"plain": {"habit": habit}}
    crash_after(3, keys, tmp_path / "habit")
    result = run(keys, tmp_path / "habit", resume=True)
    assert outputs(tmp_path / "habit") == outputs(tmp_path / "plain")
    for key in ("distances", "source_weights", "targets"):
        assert result[key] == plain[key]
    lines = (tmp_path / "habit/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["visits"] for line in lines] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("sender", "needed", "other"),
    [
        ("Rows", "pooled-rows", "row-features"),
        ("Disguised", "pooled-rows", "row-features"),
        ("Features", "row-features", "pooled-rows"),
    ],
)
def test_a_permission_lets_out_its_own_kind_alone(tmp_path, keys, sender, needed, other):
    keys["method"] = f"seams:{sender}"
    with pytest.raises(RunError, match=f"add {needed} to `allow`"):
        run(keys | {"allow": [other]}, tmp_path / "refused")
    run(keys | {"allow": [needed]}, tmp_path / "allowed")


def test_a_site_refuses_rows_even_if_the_server_asks(tmp_path, keys, monkeypatch):
    monkeypatch.setattr(
        "fedmdmn.server.rounds.Caller", lambda when="", fit=0, plan=None: Caller(when, fit)
    )
    with pytest.raises(RunError, match="its x is per-row data"):
        run(keys | {"method": "seams:Rows", "allow": ["row-features"]}, tmp_path / "run")


def test_a_sites_state_is_in_no_message_and_no_file_of_the_server(tmp_path, keys, monkeypatch):
    secret, deliver, sent = SECRET.numpy().tobytes(), LocalTransport.deliver, []

    def watched(*arguments):
        replies = deliver(*arguments)
        answers = (answer for call in replies for answer in call.values())
        sent.extend(t.numpy().tobytes() for answer in answers for t in answer.tensors.values())
        return replies

    def holders():
        files = (file for file in (tmp_path / "run").rglob("*") if file.is_file())
        return {file.parent.name for file in files if secret in file.read_bytes()}

    monkeypatch.setattr(LocalTransport, "deliver", watched)
    crash_after(3, keys, tmp_path / "run")
    assert holders() == {".sites"}
    run(keys, tmp_path / "run", resume=True)
    assert holders() == set()
    assert sent and not any(secret in data for data in sent)


def test_a_run_whose_sites_lost_their_state_begins_again(tmp_path, keys):
    run(keys, tmp_path / "whole")
    crash_after(3, keys, tmp_path / "run")
    next((tmp_path / "run/.sites").glob("0-2.*")).write_bytes(b"torn")
    run(keys, tmp_path / "run", resume=True)
    assert outputs(tmp_path / "run") == outputs(tmp_path / "whole")


@pytest.mark.parametrize("method", ["seams:Plain", "fedavg"])
def test_compare_takes_a_plug_ins_options(tmp_path, keys, method):
    keys |= {"method": method, "options": {"plain": {"habit": "in place"}}}
    quick = {"seeds": 1, "engine": "local", "report": False}
    found = fedmdmn.compare(keys, tmp_path / "out", methods=["seams:Plain"], **quick)
    (folder,) = found["methods"]["seams:Plain"]["targets"]["t"]["runs"]
    assert "in place" in (tmp_path / "out" / folder / "scenario.yaml").read_text()


def test_compare_does_not_reuse_the_runs_of_other_code(tmp_path, keys, monkeypatch):
    def folder():
        stamp.code_stamp.cache_clear()  # as in a new command
        return trials.Templates(keys, None).get("fedavg").trial(["t"], ["a", "b"], 0).folder

    before = folder()
    with monkeypatch.context() as patch:
        patch.setattr(stamp, "PACKAGE", shutil.copytree(stamp.PACKAGE, tmp_path / "package"))
        assert folder() == before
        with (stamp.PACKAGE / "training/trainer.py").open("a") as file:
            file.write("EDITED = True")
        assert folder() != before
    assert folder() == before


def test_a_total_gives_what_adding_up_replies_does(tmp_path, keys):
    run(keys, tmp_path / "asked")
    run(keys | {"method": "seams:Totalled"}, tmp_path / "summed")
    assert outputs(tmp_path / "summed") == outputs(tmp_path / "asked")


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("UnknownSize", r'size "width" to the field x of send.*self.sizes\["width"\]'),
        ("ForgetsTheModel", r"""in train, it reads inbox\["model"\], but was sent only \['modl'"""),
        ("UnknownSite", 'it asks "zurich", which is no site. Sites: a, b, t'),
        ("Unmarked", "run start, which is not marked @exchange"),
        ("UnsetState", "round 1: KeyError: 'velocity' .*seams.py, line"),
        ("PeeksAtATotal", "each site's update, a Total. Use server.sum"),
    ],
)
def test_a_plug_ins_mistake_is_named(tmp_path, keys, name, mistake):
    with pytest.raises((RunError, fedmdmn.UserError), match=f'"seams:{name}".*{mistake}'):
        run(keys | {"method": f"seams:{name}"}, tmp_path / "run")
