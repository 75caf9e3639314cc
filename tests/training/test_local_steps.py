"""What each site is sent, and how its update counts, on numbers worked out by hand."""

import pytest
import torch
from by_hand import ByHand

from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.training import trainer
from fedmdmn.training.local_steps import Pull
from fedmdmn.training.trainer import Objective


def test_a_site_descends_its_part_over_its_weight_and_its_update_counts_by_that_weight():
    server, sent = ByHand(Mdmn, "abt", keys={"model": {"width": 2, "batch_norm": True}}), {}

    def ask(handler, shared, each, sites):
        sent.update(each)
        return {
            site: {"update": torch.full_like(server.state["model"], v), "loss": torch.tensor(v)}
            for site, v in {"a": 1.0, "b": 10.0, "t": 100.0}.items()
        }

    server.ask, server.state["model"][:] = ask, 0
    pull = Pull(torch.tensor([[3.0], [2.0], [-1.0]]), torch.tensor([0.5, 0.5, 1.0]), {})
    server.part.steps.descend(server, torch.tensor([0.75, 0.25, 0]), pull)  # weights .75, .5, 1
    assert [(own["share"], own["row"]) for own in sent.values()] == [(1, 4), (0.5, 4), (0, -1)]
    parameter, statistic = server.state["model"][[0, -1]].tolist()
    assert (parameter, statistic, server.metrics["loss"]) == (105.75, 105.75 / 2.25, 3.25)


@pytest.mark.parametrize(("site", "shrinks"), [("a", 0.1), ("t", 0.0)])
def test_only_sources_decay_their_weights(site, shrinks):
    server = ByHand(Mdmn, train={"weight_decay": 0.1})
    model, nothing = server.state["model"], Objective(0.0, lambda z: 0 * z.sum())
    update = trainer.descend(server.sites[site], model, nothing)["update"]
    torch.testing.assert_close(update, -shrinks * model)


@pytest.mark.parametrize("terms", [False, True])
def test_a_source_lowers_its_share_of_the_labelled_loss_plus_its_terms(terms):
    server = ByHand(Mdmn)
    term, private = (lambda z: z.mean()), (lambda z, y: z[y == 1].square().mean())
    objective = Objective(0.3, term, private=private) if terms else Objective(0.3)
    reply = trainer.descend(server.sites["a"], server.state["model"], objective)
    extra = terms * (term(server.z("a")) + private(server.z("a"), server.y["a"]))
    expected = server.gradient(server.labelled({"a": 0.3}) + extra)
    torch.testing.assert_close(-reply["update"], expected)
    torch.testing.assert_close(reply["loss"], server.labelled({"a": 1}))
