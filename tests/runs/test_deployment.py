"""A deployment's two apps in this process. test_commands_apart.py has the real commands."""

import copy
import json
import shutil
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from deployment import Nodes, deploy, nodes_of, note_of
from federations import change, run, scenario, write_sites
from flwr.app import Context, Error, Message, RecordDict

import fedmdmn
from fedmdmn import RunError, UserError
from fedmdmn.apps import server_app
from fedmdmn.clients.deployed_app import RealSite
from fedmdmn.data.arrays.reader import ArraysReader
from fedmdmn.runs.site import Member
from fedmdmn.scenario.schema import Privacy, Scenario

pytestmark = pytest.mark.usefixtures("brief_survey")


@pytest.fixture
def keys(tmp_path):
    return scenario(write_sites(tmp_path / "sites"), sites=["a", "b", "t"], method="fedavg")


@pytest.fixture
def nodes(tmp_path, keys):
    return nodes_of(tmp_path, "abt")


def model_in(folder):
    return (folder / "model.safetensors").read_bytes()


def test_each_site_reads_once_and_keeps_the_simulators_model(tmp_path, keys, nodes, monkeypatch):
    run(keys, tmp_path / "simulated")
    nodes[2]["data"] = str(shutil.move(nodes[2]["data"], tmp_path / "any name.npz"))
    reads, read = [], ArraysReader.read
    monkeypatch.setattr(ArraysReader, "read", lambda self, s: reads.append(s) or read(self, s))
    result = deploy(tmp_path, keys, nodes)
    assert sorted(reads) == ["a", "b", "t"]
    assert len({model_in(tmp_path / f) for f in ("simulated", "run", "a/1", "t/1")}) == 1
    predictions = (tmp_path / "simulated/predictions.csv").read_text()
    assert (tmp_path / "t/1/predictions.csv").read_text() == predictions
    assert len(fedmdmn.predict(tmp_path / "a/1", nodes[2]["data"])) == 30
    assert "predictions-elsewhere" in {w["kind"] for w in result["warnings"]}


def test_it_validates_under_masks_as_the_simulator_does(tmp_path):
    data = write_sites(tmp_path / "sites", dict.fromkeys("abcd", 40))
    keys = {"data": data, "sites": list("abcd"), "method": "linear"}
    masked = keys | {"privacy": {"masks": True}}
    simulated = fedmdmn.validate(masked, tmp_path / "simulated", engine="local", report=False)
    deployed = deploy(tmp_path, keys, nodes_of(tmp_path, "abcd"), validates=True)
    assert deployed["privacy"]["masks"] and simulated["pooled"]["auc"]["estimate"] > 0.9
    assert deployed["validation"]["pooled"] == simulated["pooled"]


def test_a_site_that_stays_up_reads_a_file_that_has_changed(tmp_path, keys, nodes):
    class Staying(Nodes):
        def start(self, node):
            if node not in self.apps:
                super().start(node)

    deploy(tmp_path, keys, grid := Staying(nodes))
    change(tmp_path / "sites/a.npz", x=np.negative)
    deploy(tmp_path, keys, grid, "again")
    run(keys, tmp_path / "simulated")
    assert model_in(tmp_path / "t/2") == model_in(tmp_path / "simulated")
    assert model_in(tmp_path / "t/1") == model_in(tmp_path / "run") != model_in(tmp_path / "t/2")


def test_an_error_that_quotes_a_cell_stays_at_its_site(tmp_path, keys, nodes, capsys):
    for node in nodes:
        node["data"] = str(file := tmp_path / f"{node['site']}.csv")
        cell = "confidential" if node["site"] == "b" else "3"
        file.write_text("x,y\n" + "1,1\n2,2\n" * 15 + f"3,{cell}\n" * 6)
    keys["data"] = {"kind": "table", "label": "y", "task": "regression"}
    with pytest.raises(UserError, match='site "b": its data is refused') as refused:
        deploy(tmp_path, keys, nodes)
    assert "confidential" not in str(refused.value)
    assert "confidential" in capsys.readouterr().err


def test_a_site_is_shown_the_warnings_of_the_first_reply_that_it_sends(
    tmp_path, keys, nodes, monkeypatch
):
    for node in nodes:
        node["data"] = str(file := tmp_path / f"{node['site']}.csv")
        ages = [999 if node["site"] == "a" else 50, *range(30, 89)]
        file.write_text("age,y\n" + "".join(f"{age},{age % 2}\n" for age in ages))
    deploy(tmp_path, keys | {"data": {"kind": "table", "label": "y"}, "method": "linear"}, nodes)
    lines = map(json.loads, (tmp_path / "a/sent.jsonl").read_text().splitlines())
    sent = next(line["reply"] for line in lines if line["exchange"] == "describe")

    monkeypatch.setattr(Member, "_connection", lambda _: nullcontext(SimpleNamespace(key=b"")))
    monkeypatch.setattr("fedmdmn.runs.site.fingerprint_of", str)
    found = Member(tmp_path / "a/site.yaml").check()
    assert [warning.kind for warning in found.warnings] == ["lone-value"]
    assert found.first_reply.summary.notices == sent["summary"]["notices"] == []


def test_a_coordinator_must_list_the_sites(tmp_path, keys, nodes):
    del keys["sites"]
    with pytest.raises(UserError, match="list the sites"):
        deploy(tmp_path, keys, nodes)


def test_under_flwr_run_the_app_names_the_command_to_use():
    with pytest.raises(UserError, match="fedmdmn coordinate"):
        server_app()(Nodes([]), Context(1, 1, {}, RecordDict(), {}))


@pytest.mark.parametrize("rounds", [None, 15])
def test_few_exchanges_keep_the_steps_in_all_whatever_the_rounds(tmp_path, rounds):
    keys = {"data": {"kind": "hospitals", "sites": 3}, "targets": ["h01"], "method": "fedavg"}
    keys |= {"preset": "few-exchanges", "rounds": rounds}
    fedmdmn.run(keys, tmp_path, engine="local", report=False)
    made = yaml.safe_load((tmp_path / "scenario.yaml").read_text())
    assert made["rounds"] == (rounds or 10)
    assert made["rounds"] * made["train"]["local_steps"] == 60 * 5


class TestOutages:
    @pytest.fixture
    def expected(self, tmp_path, keys):
        keys["train"] |= {"optimiser": "adam"}  # whose state is the sites' own
        keys["engine"] = {"checkpoint_seconds": 0}
        run(keys, tmp_path / "simulated")
        return model_in(tmp_path / "simulated")

    @staticmethod
    def at_b_in_round(number, message):
        note = note_of(message)
        return message.metadata.dst_node_id == 11 and "turn" in note and note["round"] == number

    def test_whatever_is_lost_is_sent_again_and_answered_once(
        self, tmp_path, keys, nodes, expected
    ):
        class Losing(Nodes):
            codes, seen = iter([3, 4, 5, 8] * 1000), set()

            def answer(self, message):
                reply, turn = super().answer(message), message.metadata.group_id
                if (key := (message.metadata.dst_node_id, turn)) in self.seen:
                    return reply
                self.seen.add(key)
                return Message(Error(next(self.codes)), reply_to=message)

        deploy(tmp_path, keys, Losing(nodes))
        assert model_in(tmp_path / "run") == expected
        sent = [json.loads(line) for line in (tmp_path / "a/sent.jsonl").read_text().splitlines()]
        assert [line["exchange"] for line in sent].count("describe") == 1

    @pytest.mark.parametrize("fault", ["restarted", "rolled back", "wiped"])
    def test_a_site_that_lost_its_state_is_noticed(
        self, tmp_path, keys, nodes, expected, fault, capsys, caplog
    ):
        at = self.at_b_in_round

        class Failing(Nodes):
            earlier, struck = None, False

            def answer(self, message):
                if at(1, message) and not self.struck:
                    site = self.apps[11]._site
                    self.earlier = copy.copy(site)
                elif at(2, message) and not self.struck:
                    self.struck = True
                    self.start(11)
                    if fault == "rolled back":
                        self.apps[11]._site = self.earlier
                    if fault == "wiped":
                        shutil.rmtree(tmp_path / "b/checkpoints")
                return super().answer(message)

        deploy(tmp_path, keys, Failing(nodes))
        assert 'round 3: "b" was started again, or rolled back' in capsys.readouterr().err
        assert ('"b" lacks its part of the checkpoint' in caplog.text) == (fault == "wiped")
        assert model_in(tmp_path / "run") == expected

    @pytest.mark.parametrize(("fault", "message"), [("dies", "10 times here"), ("lost", "lost 10")])
    def test_a_fault_that_always_recurs_ends_the_run_and_it_can_be_resumed(
        self, tmp_path, keys, nodes, expected, fault, message
    ):
        at = self.at_b_in_round

        class Failing(Nodes):
            def answer(self, message):
                if at(1, message) and fault == "lost":
                    return Message(Error(3), reply_to=message)
                if at(1, message):
                    self.start(11)
                return super().answer(message)

        with pytest.raises(RunError, match=message):
            deploy(tmp_path, keys, Failing(nodes))
        deploy(tmp_path, keys, nodes, resume=True)
        assert model_in(tmp_path / "run") == expected

    def test_a_site_may_be_away_for_longer_than_the_timeout_but_not_for_ever(
        self, tmp_path, keys, nodes
    ):
        class Late(Nodes):
            looks = 0

            def get_nodes(self):
                self.looks += 1
                return super().get_nodes()[: 3 if self.looks > 2000 else 2]

        with pytest.raises(RunError, match='"t" did not come within 0 hours'):
            deploy(tmp_path, keys, Late(nodes))
        Late.wait = 1
        assert deploy(tmp_path, keys | {"engine": {"timeout": 0.001}}, Late(nodes))["targets"]


class TestWhatAScenarioCannotDo:
    @pytest.fixture
    def module(self, tmp_path, monkeypatch, request):
        """A plug-in that notes each import of itself."""
        file = tmp_path / f"own_{abs(hash(request.node.name))}.py"
        file.write_text(
            f"import torch\nopen({str(tmp_path / 'imported')!r}, 'w').close()\n"
            "def build(shape):\n    return torch.nn.Linear(shape[0], 3)\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        return file

    @staticmethod
    def tampering(changes):
        """Sites whose coordinator's messages have these changes to their text."""

        class Tampering(Nodes):
            def answer(self, message):
                for record in message.content.config_records.values():
                    for before, after in changes.items():
                        record["json"] = record["json"].replace(before, after)
                return super().answer(message)

        return Tampering

    @pytest.mark.parametrize(
        ("before", "after"),
        [
            (r"\"method\":\"fedavg\"", r"\"method\":\"NAME\""),
            (r"\"kind\":\"arrays\"", r"\"kind\":\"NAME\""),
            (r"\"encoder\":\"mlp\"", r"\"encoder\":\"NAME\""),
            ('"plugins": {}', '"plugins": {"method": ["NAME", ""]}'),
        ],
    )
    def test_import_a_module(self, tmp_path, keys, nodes, module, before, after):
        grid = self.tampering({before: after.replace("NAME", f"{module.stem}:build")})(nodes)
        with pytest.raises(UserError, match="does not list the plug-in"):
            deploy(tmp_path, keys, grid)
        assert not (tmp_path / "imported").exists()

    def test_but_a_listed_one_runs_if_it_is_the_coordinators_own_copy(
        self, tmp_path, keys, nodes, module
    ):
        keys["model"] = {"encoder": (name := f"{module.stem}:build")}
        nodes = [node | {"plugins": [name]} for node in nodes]
        assert deploy(tmp_path, keys, nodes)["targets"] and module.stem in sys.modules
        other = self.tampering({f'["{name}", "': f'["{name}", "0'})
        with pytest.raises(UserError, match=r'site "a": model.encoder: .*differs'):
            deploy(tmp_path, keys, other(nodes), "other")

    @pytest.mark.parametrize("name", ["some/model", "FOLDER"])
    def test_download_a_model_or_read_one_from_a_folder(self, tmp_path, keys, nodes, name):
        write_sites(tmp_path / "sites", modality="image")
        name = name.replace("FOLDER", str(tmp_path / "sites"))
        changes = {r"\"pretrained\":null": rf"\"pretrained\":\"{name}\""}
        changes[r"\"encoder\":\"cnn\""] = r"\"encoder\":\"pretrained\""
        with pytest.raises(UserError, match="the site lists no folder for"):
            deploy(tmp_path, keys, self.tampering(changes)(nodes))

    def test_read_a_file_beside_the_sites_own(self, tmp_path, keys, nodes):
        for site in "abt":
            (tmp_path / f"sites/{site}.csv").write_text("x,y\n" + "1,yes\n2,no\n" * 15)
            (tmp_path / f"sites/{site}.npz").rename(tmp_path / f"{site}.npz")
        keys["data"] = {"kind": "table", "label": "y"}
        nodes = [node | {"data": str(tmp_path / f"{node['site']}.npz")} for node in nodes]
        with pytest.raises(UserError, match="its data is refused"):
            deploy(tmp_path, keys, nodes, path=tmp_path / "sites")

    def test_name_a_file_under_another_key(self, tmp_path, keys, nodes, module):
        module.write_text(
            "from fedmdmn.data.arrays.reader import *\n"
            "class Spec(ArraysSpec):\n    extra: list[ScenarioPath] = []\n"
            "class Own(ArraysReader):\n    Spec = Spec\n"
        )
        keys["data"] |= {"kind": (name := f"{module.stem}:Own"), "extra": [nodes[1]["data"]]}
        with pytest.raises(UserError, match=r"data\.extra: it reads no file but"):
            deploy(tmp_path, keys, [node | {"plugins": [name]} for node in nodes])

    def test_take_rows_that_the_site_does_not_allow(self, tmp_path, keys, nodes):
        keys |= {"method": "mdmn-pooled", "allow": ["pooled-rows"]}
        willing = [node | {"allow": "pooled-rows"} for node in nodes]
        with pytest.raises(UserError, match='site "b": it does not let pooled-rows leave'):
            deploy(tmp_path, keys, [willing[0], nodes[1], willing[2]])
        assert deploy(tmp_path, keys, willing)["sent"]["b"]["rows"]

    @pytest.mark.parametrize(
        ("shown", "message"), [({"masks": True}, "secure sums"), ({"epsilon": 1}, "differential")]
    )
    def test_drop_a_protection_that_the_invitation_showed(
        self, tmp_path, keys, nodes, shown, message
    ):
        nodes[1]["invited"] = {"privacy": Privacy(**shown)}
        with pytest.raises(UserError, match=f'site "b": it takes part only .* {message}'):
            deploy(tmp_path, keys, nodes)

    def test_lower_the_count_or_forget_the_patients_that_it_showed(self, tmp_path, keys, nodes):
        shown = {"privacy": Privacy(min_count=8), "data": {"kind": "table", "group": "patient"}}
        grid = Nodes([nodes[0] | {"invited": shown}])
        with pytest.raises(RunError, match="did not come"):
            deploy(tmp_path, keys, grid)
        site = RealSite(tmp_path / "a/site.yaml")
        lax = {"privacy": Privacy(min_count=1), "data": {"kind": "table", "label": "y"}}
        own = site.settings.applied_to(site.invitation.scenario.model_copy(update=lax))
        assert (own.privacy.min_count, own.data["group"]) == (8, "patient")

    @pytest.fixture
    def visited(self, tmp_path):
        """Has a site read its six visits a patient, under changes to its invitation's scenario."""
        visits = (f"{1001 + k // 6},{k % 6},{k * 7 % 50},{k // 6 % 2}\n" for k in range(240))
        (tmp_path / "a.csv").write_text("patient_id,visit,x,y\n" + "".join(visits))
        (tmp_path / "site.yaml").write_text("{invitation: a.json, data: a.csv}")
        shown = {"data": {"kind": "table", "label": "y"}, "sites": ["a", "b"], "method": "linear"}

        def rows(changes, **invited):
            fields = {"site": "a", "address": "nowhere", "secret": "", "certificate": ""}
            (tmp_path / "a.json").write_text(json.dumps(fields | {"scenario": shown | invited}))
            node = RealSite(tmp_path / "site.yaml").new_node()
            data = shown["data"] | changes.get("data", {})
            return node, node.rows(Scenario.model_validate(shown | changes | {"data": data}))[1]

        return rows

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"accept": ["repeated-id:*"]}, "its patients would be other"),
            ({"data": {"categories": ["patient_id"]}}, "its patients would be other"),
            ({"data": {"group": "visit"}}, "its patients would be other"),
            ({"data": {"missing": {"patient_id": [1001]}}}, "its patients would be other"),
            ({"data": {"group": "patient_id", "missing": {"patient_id": 1}}}, "takes no codes"),
            ({"harm": [{"site": "a", "kind": "class-skew"}]}, "only in simulations"),
            ({"privacy": {"epsilon": 10}}, "agreed to no budget"),
        ],
    )
    def test_get_round_the_gate(self, visited, changes, message):
        with pytest.raises(UserError, match=message):
            visited(changes)

    def test_but_it_may_change_what_leaves_the_patients_as_they_are(self, visited):
        _, rows = visited({"data": {"group": "patient_id", "drop": ["visit"]}})
        assert len(set(rows.group)) == 40

    @pytest.mark.parametrize(("delta", "kept"), [(1e-4, 1e-4), (0.01, 1e-4)])
    def test_choose_any_delta(self, visited, delta, kept):
        keys = {"privacy": {"epsilon": 3, "delta": delta}}
        node, _ = visited(keys, **keys)
        assert (node.settings.epsilon, node.settings.delta) == (3, kept)
