"""A deployment's logic, with every message serialised and given to a new app, in this process."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml
from deployment import Nodes, deploy, first_note, key_pair, nodes_of
from federations import run, scenario, write_sites

import fedmdmn
from fedmdmn import RunError, UserError

pytestmark = pytest.mark.usefixtures("brief_survey")


@pytest.fixture
def keys(tmp_path):
    keys = scenario(write_sites(tmp_path / "sites"), sites=["a", "b", "t"], preset="few-exchanges")
    return keys | {"engine": {"timeout": 1}}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("fedmdmn.server.superlink.PAUSE", 0.01)


@pytest.fixture
def nodes(tmp_path, keys):
    return nodes_of(tmp_path, "tba")


@pytest.mark.parametrize("method", ["mdmn-plus", "fedavg"])
def test_it_gives_the_simulators_model_and_ignores_other_nodes(tmp_path, keys, nodes, method):
    keys |= {"method": method}
    nodes = [node | {"allow": "site-models"} for node in nodes]
    run(keys, tmp_path / "simulated")
    result = deploy(tmp_path, keys, [{"site": "other", "data": "."}, {"stie": "a"}, *nodes])
    for folder in ("run", "a/7", "t/7"):
        model = (tmp_path / folder / "model.safetensors").read_bytes()
        assert model == (tmp_path / "simulated/model.safetensors").read_bytes()
    predictions = (tmp_path / "simulated/predictions.csv").read_text()
    assert (tmp_path / "t/7/predictions.csv").read_text() == predictions
    assert len(fedmdmn.predict(tmp_path / "a/7", tmp_path / "sites/t.npz")) == 30
    assert {"predictions-elsewhere", "open-federation"} <= {w["kind"] for w in result["warnings"]}


@pytest.mark.parametrize("method", ["linear", pytest.param("auto", marks=pytest.mark.slow)])
def test_the_forecast_and_the_choice_are_the_simulators(tmp_path, keys, nodes, method):
    keys |= {"method": method, "data": write_sites(tmp_path / "sites", target="absent")}
    simulated = run(keys, tmp_path / "simulated")
    for node in nodes:  # each has only its own file, in a folder of its own
        (own := Path(node["out"])).mkdir()
        node["data"] = shutil.move(node["data"], own)
    result = deploy(tmp_path, keys, nodes)
    assert result["targets"]["t"]["forecast"] and len(result["rehearsals"]) >= 2
    for key in ("targets", "rehearsals", "chosen"):
        assert result.get(key) == simulated.get(key)
    there, here = (
        fedmdmn.predict(tmp_path / f, tmp_path / "t/t.npz") for f in ("t/7", "simulated")
    )
    assert there.equals(here)


def test_a_failed_run_is_resumed_by_new_nodes(tmp_path, keys, nodes, monkeypatch):
    keys["engine"]["checkpoint_seconds"] = 0
    run(keys, tmp_path / "simulated")
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"ZeroDivisionError\. Its"):
        patch.setattr("fedmdmn.clients.scoring._thinned", lambda *_: 1 / 0)
        deploy(tmp_path, keys, nodes)
    deploy(tmp_path, keys, nodes, resume=True)
    models = {(tmp_path / f / "model.safetensors").read_bytes() for f in ("run", "simulated")}
    assert len(models) == 1


def test_a_site_must_agree_before_rows_leave(tmp_path, keys, nodes):
    keys |= {"method": "mdmn-pooled", "allow": ["pooled-rows"]}
    willing = [node | {"allow": "pooled-rows"} for node in nodes]
    with pytest.raises(UserError, match='site "B": it does not let pooled-rows leave'):
        deploy(tmp_path, keys, [willing[0], nodes[1], willing[2]])
    assert deploy(tmp_path, keys, willing)["sent"]["b"]["rows"]


def test_an_error_that_quotes_a_cell_stays_at_its_site(tmp_path, keys, nodes, capsys):
    for node in nodes:
        node["data"] = str(tmp_path / f"{node['site']}.csv")
        cell = "confidential" if node["site"] == "B" else "3"
        (tmp_path / f"{node['site']}.csv").write_text(
            "x,y\n" + "1,1\n2,2\n" * 15 + f"3,{cell}\n" * 6
        )
    keys["data"] = {"kind": "table", "label": "y", "task": "regression"}
    with pytest.raises(UserError, match='site "B": its data is refused') as refused:
        deploy(tmp_path, keys, nodes)
    assert "confidential" not in str(refused.value)
    assert "confidential" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda n: n[:2], RunError, "no SuperNode has answered as a"),
        (lambda n: [*n[:2], {"site": "a"}], RunError, "data: this key is required"),
        (lambda n: [*n, n[0]], UserError, 'two SuperNodes say that they are "t"'),
        (lambda n: [*n[:2], n[2] | {"data": "absent"}], UserError, "names no file"),
        (lambda n: [*n[:2], n[1] | {"site": "a"}], UserError, r"as in a\.npz"),
    ],
)
def test_a_mistake_in_the_nodes_is_named(tmp_path, keys, nodes, change, error, message):
    with pytest.raises(error, match=message):
        deploy(tmp_path, keys, change(nodes))


@pytest.fixture
def keyed(tmp_path, nodes, monkeypatch):
    """The nodes, each with a key that the coordinator keeps under its site's name."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site-keys").mkdir()
    for node in nodes:
        node["key"] = key_pair()[1]
        (tmp_path / f"site-keys/{node['site']}.pub").write_bytes(node["key"] + b" a comment\n")
    return nodes


def test_a_name_is_bound_to_its_key(tmp_path, keys, keyed):
    t, b, a = keyed
    grid = Nodes([t, b | {"site": "a"}, a | {"key": None}])
    with pytest.raises(RunError, match="no SuperNode has answered as a, b") as refused:
        deploy(tmp_path, keys | {"engine": {"timeout": 0.1}}, grid)
    assert 'Node 11 is refused: it has the key of "b", but says that it is "a"' in str(
        refused.value
    )
    assert "Node 12 is refused: its key is no site's" in str(refused.value)
    assert grid.asked == {10, 11}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.unlink(), "no key for b"),
        (lambda file: file.write_bytes(key_pair()[0]), "no public key"),
        (lambda file: file.write_bytes(file.with_name("A.pub").read_bytes()), "the same key"),
    ],
)
def test_a_mistake_in_the_keys_is_named(tmp_path, keys, keyed, spoil, message):
    spoil(tmp_path / "site-keys/B.pub")
    with pytest.raises(UserError, match=message):
        deploy(tmp_path, keys, keyed)


class Failing(Nodes):
    """Node 11 dies as it is sent round 3's steps, and starts again `returns` times."""

    returns, deaths = 0, 1

    def deliver(self, messages, timeout):
        note = first_note(messages)
        if not (self.deaths and note.get("round") == 2 and "turn" in note):
            return super().deliver(messages, timeout)
        del self.online[11]
        replies, self.deaths = super().deliver(messages, timeout), self.deaths - 1
        if self.returns:
            self.start(11)
        return replies


def test_a_site_that_dies_is_named_and_rejoins_with_its_own_state(tmp_path, keys, keyed, capsys):
    keys |= {"method": "fedavg", "engine": {"timeout": 0.5, "checkpoint_seconds": 0}}
    keys["train"] |= {"optimiser": "adam"}
    run(keys, tmp_path / "simulated")
    with pytest.raises(RunError, match=r'round 3: the SuperNode of "b" is gone.*resume=true'):
        deploy(tmp_path, keys, Failing(keyed))
    grid = Failing([*keyed, keyed[1] | {"key": None}])
    grid.returns = 1
    keys["engine"]["timeout"] = 60
    result = deploy(tmp_path, keys, grid, resume=True)
    said = capsys.readouterr().out.split("Every site is there")[1]
    assert "2/3 rounds" in said and "1/3 rounds" not in said
    models = {(tmp_path / f / "model.safetensors").read_bytes() for f in ("run", "simulated")}
    assert len(models) == 1 and 13 not in grid.asked
    assert "open-federation" not in [warning["kind"] for warning in result["warnings"]]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("version", "9.0", "fedmdmn 9.0, and"), ("code_stamp", "", "another build")],
)
def test_a_site_with_another_fedmdmn_is_named(
    tmp_path, keys, nodes, monkeypatch, name, value, message
):
    monkeypatch.setattr(f"fedmdmn.clients.enrolling.{name}", lambda *_: value)
    with pytest.raises(UserError, match=f'site "." has {message}'):
        deploy(tmp_path, keys, nodes)


@pytest.mark.parametrize(("theirs", "message"), [(None, "cannot import"), ("# new", "differs")])
def test_a_site_that_lacks_the_plug_in_or_has_another_is_named(
    tmp_path, keys, nodes, monkeypatch, theirs, message
):
    file = tmp_path / f"own_{len(message)}.py"
    file.write_text("import torch\ndef build(shape):\n    return torch.nn.Linear(shape[0], 3)\n")
    monkeypatch.syspath_prepend(tmp_path)

    class Apart(Nodes):
        def deliver(self, messages, timeout):
            if first_note(messages)["exchange"] == "prepare" and theirs:
                file.write_text(file.read_text() + theirs)
            elif first_note(messages)["exchange"] == "prepare":
                monkeypatch.setitem(sys.modules, file.stem, None)
            return super().deliver(messages, timeout)

    with pytest.raises(UserError, match=f'site "A": model.encoder: .*{message}'):
        deploy(tmp_path, keys | {"model": {"encoder": f"{file.stem}:build"}}, Apart(nodes))


def test_a_coordinator_must_list_the_sites(tmp_path, keys, nodes):
    del keys["sites"]
    with pytest.raises(UserError, match="list the sites"):
        deploy(tmp_path, keys, nodes)


@pytest.mark.parametrize("rounds", [None, 15])
def test_few_exchanges_keep_the_steps_in_all_whatever_the_rounds(tmp_path, rounds):
    keys = {"data": {"kind": "hospitals", "sites": 3}, "targets": ["h01"], "method": "fedavg"}
    keys |= {"preset": "few-exchanges", "rounds": rounds}
    fedmdmn.run(keys, tmp_path, engine="local", report=False)
    made = yaml.safe_load((tmp_path / "scenario.yaml").read_text())
    assert made["rounds"] == (rounds or 10)
    assert made["rounds"] * made["train"]["local_steps"] == 60 * 5
