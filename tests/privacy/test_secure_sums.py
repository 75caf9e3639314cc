"""Whole runs under masks, judged by all that the coordinator received."""

import json
from collections import Counter

import pytest
import torch
from deployment import Nodes, deploy, nodes_of, note_of
from federations import crash_after, outputs, run, scenario, write_sites
from safetensors.torch import load_file

from fedmdmn import UserError
from fedmdmn.clients.peers import keyring_in
from fedmdmn.engines.local import LocalTransport
from fedmdmn.models.critic import Critic
from fedmdmn.training import critic

pytestmark = pytest.mark.usefixtures("brief_survey")
MASKS = {"privacy": {"masks": True}}


def keys_for(folder, sources="abc", **more):
    rows = {site: 40 + 3 * i for i, site in enumerate(sources + "t")}
    data = write_sites(folder / "sites", rows)
    return scenario(data, **{"sites": list(rows), "method": "fedavg", "forecast": False} | more)


@pytest.fixture
def received(monkeypatch):
    """Each call, with its replies."""
    seen, deliver = [], LocalTransport.deliver

    def spying(self, calls, timeout):
        seen.extend(zip(calls, replies := deliver(self, calls, timeout), strict=True))
        return replies

    monkeypatch.setattr(LocalTransport, "deliver", spying)
    return seen


def smallest_lot(sums):
    """Sites that are in just the same sums cannot be parted by subtracting totals."""
    return min(Counter(tuple(s in each for each in sums) for s in set().union(*sums)).values())


def kinds(result):
    return {warning["kind"] for warning in result["warnings"]}


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_the_masked_model_is_the_plain_one_but_for_rounding(tmp_path, method):
    keys = keys_for(tmp_path, method=method, rounds=2)
    assert not run(keys, tmp_path / "plain")["privacy"]["masks"]
    assert run(keys | MASKS, tmp_path / "masked")["privacy"]["masks"]
    plain, masked = (load_file(tmp_path / f / "model.safetensors") for f in ("plain", "masked"))
    torch.testing.assert_close(masked, plain, atol=1e-4, rtol=1e-4)


def test_so_it_is_where_each_site_is_sent_only_a_few_heads(tmp_path, monkeypatch, received):
    monkeypatch.setattr(critic, "Critic", lambda features, heads, _: Critic(features, heads, 3))
    test_the_masked_model_is_the_plain_one_but_for_rounding(tmp_path, "mdmn")
    last = [got for call, got in received if call.note["exchange"] == "critic.narrow_step"][-1]
    assert [name for name, t in last["a"].tensors.items() if t.is_floating_point()] == ["hidden"]


def test_each_update_is_new_noise_and_yet_the_run_is_the_same(tmp_path, received):
    keys, updates = keys_for(tmp_path, **MASKS), []
    for folder in ("one", "two"):
        run(keys, tmp_path / folder)
        trained = [replies for call, replies in received if "update" in replies["a"].tensors]
        updates.append(torch.cat([r[s].tensors["update"].flatten() for r in trained for s in r]))
        received.clear()
    assert len(set(torch.cat(updates).tolist())) == 2 * len(updates[0])
    assert updates[0].double().abs().mean() == pytest.approx(2**62, rel=0.15)
    crash_after(2, keys, tmp_path / "resumed")
    run(keys, tmp_path / "resumed", resume=True)
    assert outputs(tmp_path / "one") == outputs(tmp_path / "two") == outputs(tmp_path / "resumed")


@pytest.mark.parametrize(("sources", "lot"), [("abcd", 1), ("abcdefg", 3)])
def test_rehearsals_isolate_no_source_of_six_or_more(tmp_path, received, sources, lot):
    keys = keys_for(tmp_path, sources, method="linear", forecast=True, **MASKS)
    result = run(keys, tmp_path / "run")
    sums = [set(call.sites) - {"t"} for call, _ in received if "masks" in call.note]
    assert smallest_lot(sums) == lot and len(result["rehearsals"]) >= 4
    assert ("masks-subtractable" in kinds(result)) == (lot < 3)


def test_absences_never_leave_fewer_than_three_in_a_sum(tmp_path, received):
    keys = keys_for(tmp_path, "abcde", participation={"fraction": 0.5, "dropout": 0.8}, **MASKS)
    assert "masks-subtractable" in kinds(run(keys, tmp_path / "run"))
    assert min(len(call.sites) for call, _ in received if "masks" in call.note) == 3


def test_a_method_that_needs_each_sources_update_is_refused_before_any_is_sent(tmp_path, received):
    with pytest.raises(UserError, match=r"fada, as it is set, needs each source's own update"):
        run(keys_for(tmp_path, method="fada", **MASKS), tmp_path / "run")
    assert not any("update" in each.tensors for _, r in received for each in r.values())


def test_two_sources_cannot_hide_each_other(tmp_path):
    with pytest.raises(UserError, match=r"privacy\.masks: .* 3 or more, and there is just a, b"):
        run(keys_for(tmp_path, "ab", **MASKS), tmp_path / "run")


def test_a_deployment_masks_by_default_and_outlasts_a_site_that_goes(tmp_path):
    keys = keys_for(tmp_path, rounds=2, preset="few-exchanges")
    run(keys | MASKS, tmp_path / "simulated")
    asked = []

    class Restarting(Nodes):
        def answer(self, message):
            if message.metadata.dst_node_id == 11 and (note := note_of(message)):
                asked.append(note)
                if "masks" in note and sum("masks" in each for each in asked) == 3:
                    self.start(11)
            return super().answer(message)

    assert deploy(tmp_path, keys, Restarting(nodes_of(tmp_path, "abct")))["privacy"]["masks"]
    assert (
        outputs(tmp_path / "simulated")["model.safetensors"]
        == (outputs(tmp_path / "run")["model.safetensors"])
    )
    before, after = (note["arguments"]["peers"] for note in asked if note["exchange"] == "meet")
    for site in "abct":
        assert before[site]["key"] == after[site]["key"]
        assert before[site]["salt"] != after[site]["salt"]
    assert (tmp_path / "a/state/mask-key").stat().st_mode & 0o777 == 0o600


def test_a_site_refuses_a_peer_whose_key_is_not_the_one_that_it_knows(tmp_path):
    (tmp_path / "a/state").mkdir(parents=True)
    (tmp_path / "a/state/peers.json").write_text(json.dumps({"b": "0" * 64}))
    with pytest.raises(UserError, match=r'it knows "b" by another key'):
        deploy(tmp_path, keys_for(tmp_path), nodes_of(tmp_path, "abct"))


def test_a_site_that_lists_its_peers_takes_no_others(tmp_path):
    keys, nodes = keys_for(tmp_path), nodes_of(tmp_path, "abct")
    nodes[0]["peers"] = {"B": keyring_in(tmp_path / "b/state", "b").offer.key}
    with pytest.raises(UserError, match='"c" is not among the peers'):
        deploy(tmp_path, keys, nodes)


def test_a_site_can_insist_on_masks(tmp_path):
    nodes = nodes_of(tmp_path, "abct")
    nodes[0]["masks"] = True
    with pytest.raises(UserError, match="it takes part only in secure sums"):
        deploy(tmp_path, keys_for(tmp_path, privacy={"masks": False}), nodes)
