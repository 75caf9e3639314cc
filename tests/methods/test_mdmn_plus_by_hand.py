"""A round of mdmn-plus and its ending, worked out by hand."""

import torch
from by_hand import RATE, SHARES, ByHand
from torch.distributions import Categorical, kl_divergence
from torch.nn.functional import cross_entropy

from fedmdmn.core.state import SOURCE_WEIGHTS
from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.methods.mdmn_plus import BACKING, TRUST, MdmnPlus
from fedmdmn.training import calibration
from fedmdmn.training.anchor import ANCHOR
from fedmdmn.training.clustering import CLUSTERING

STEADINESS = 0.9
"""At a clustering of 0.75, whose odds are 3."""
BACKED = {"t": 0.05, "u": -0.02}


def begun(sites="abtu", **options):
    """A third of the way through, with an anchor that leans to the first class."""
    options = {"guard": False, "focus": 0, "rho": 0} | options
    server = ByHand(MdmnPlus, sites, train={"batch_size": 60}, **options)
    server[ANCHOR] = server.state["model"].clone()
    server.part.focus.start(server)
    server[ANCHOR][-2] += 3
    server.round = 1  # in which near rows are not looked at
    server[CLUSTERING] = torch.tensor(0.75)
    server[BACKING] = torch.tensor([*BACKED.values()])[: len(server.plan.targets)]
    return server


def chances(server, model, site):
    network = server.plan.network()
    network.flat.load(model)
    return network(server.x[site]).softmax(dim=1).detach()


def expected_shares(server, target):
    p = chances(server, server[ANCHOR], target)
    first = 0.1 * p[:, 0].mean() + STEADINESS * (p[:, 0] > 0.5).float().mean()
    first -= STEADINESS * (p.amin(dim=1).mean() / 2 + BACKED[target])
    assert first > 0.6
    first = (first + 1e-3) / 1.002
    return torch.stack([first, 1 - first])


def test_the_anchor_takes_a_round_of_fedavg_among_the_trusted_sources():
    server = begun("abct")
    server[TRUST][2], before = 0, server[ANCHOR].clone()
    server.step()
    server.own.flat.load(before)
    torch.testing.assert_close(server[ANCHOR], before - RATE * server.gradient(server.labelled()))
    assert server.part.weights(server)[:, 2].tolist() == [0] * 4


def test_a_target_grows_sure_in_the_expected_shares_and_learns_from_its_teacher():
    server = begun(information=0.7, pseudo_labels=0.4, confidence=0.9, teacher=0.75)
    first = server.state["model"].clone()
    old = {target: first + 0.5 * torch.randn(len(first)) for target in "tu"}
    for target in "tu":
        server.sites[target].state["teacher"] = old[target]
    followed, loss = server.step(), server.labelled()
    strength, kept = 1 / 3, []
    for target in "tu":
        shares, teacher = expected_shares(server, target), 0.75 * old[target] + 0.25 * first
        torch.testing.assert_close(server.sites[target].state["teacher"], teacher)
        taught = chances(server, teacher, target)
        sure, classes = Categorical(taught * shares / taught.mean(dim=0)).probs.max(dim=1)
        logits = server.own(server.x[target])
        own = Categorical(logits=logits)
        spread = kl_divergence(Categorical(own.probs.mean(dim=0)), Categorical(shares))
        lesson = cross_entropy(logits[sure > 0.9], classes[sure > 0.9], reduction="sum") / len(sure)
        loss += strength * 0.7 * STEADINESS * (own.entropy().mean() + spread)
        loss += strength * 0.4 * 4 * shares.prod() * lesson
        kept += (sure > 0.9).tolist()
    assert any(kept) and not all(kept)
    torch.testing.assert_close(followed, server.gradient(loss))


def test_in_the_first_quarter_a_target_does_not_train_itself():
    server = begun(information=0.7)
    server.progress = 0.24
    followed, labelled = server.step(), server.gradient(server.labelled())
    torch.testing.assert_close(followed / followed.norm(), labelled / labelled.norm())


def test_matching_is_mdmns_times_the_steadiness_and_the_overlap_of_class_shares():
    def stepped(server):
        torch.manual_seed(1)
        return server.step()

    server = begun(rho=5.0, information=0.0)
    followed = stepped(server)
    overlap = sum(2 * expected_shares(server, target)[1].item() for target in "tu") / 2
    plain = ByHand(Mdmn, train={"batch_size": 60}, rho=5 * STEADINESS * overlap)
    torch.testing.assert_close(followed, stepped(plain))
    assert (followed - server.gradient(server.labelled())).abs().max() > 1e-3


def test_focus_moves_the_sources_shares_towards_the_cubes_of_the_targets_weights():
    server = begun(focus=0.25, information=0.0)
    followed, usual = server.step(), torch.tensor([*SHARES.values()])
    near = usual * server.part.weights(server)[2:, :2] ** 3
    shares = 0.75 * usual + 0.25 * Categorical(near).probs.mean(dim=0)
    torch.testing.assert_close(server[SOURCE_WEIGHTS][:2], shares)
    labelled = server.labelled(dict(zip("ab", shares, strict=True)))
    torch.testing.assert_close(followed, server.gradient(labelled))


def test_calibration_divides_the_logits_by_the_temperature_of_least_validation_loss():
    server = begun()
    for _ in range(10):
        server.step()
    server.state["model"][-14:] *= 12
    for source in "ab":
        server.sites[source].validation = server.sites[source].training
        server.y[source][::4] = 1 - server.y[source][::4]
    server.own.flat.load(server.state["model"])
    x, y = (torch.cat([part["a"], part["b"]]) for part in (server.x, server.y))
    logits = server.own(x).detach()
    best = min(calibration.TEMPERATURES, key=lambda heat: cross_entropy(logits / heat, y))
    server.part.calibration.run(server, "ab")
    server.own.flat.load(server.state["model"])
    assert best > 1
    torch.testing.assert_close(server.own(x), logits / best)
