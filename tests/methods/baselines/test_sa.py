import torch
from by_hand import ByHand
from rivals import gain, run, shortcut
from torch.nn.functional import cross_entropy

from fedmdmn.core.sums import Sums
from fedmdmn.methods.baselines.projecting import Moments, fold, mixture
from fedmdmn.methods.baselines.sa import Sa, align


def test_the_sources_axis_is_scaled_by_its_cosine_with_the_targets():
    ours, theirs = torch.tensor([1.0, 0.0]), torch.tensor([0.6, 0.8])
    source, target = align(
        Moments(ours, ours.outer(ours)), Moments(theirs, theirs.outer(theirs)), 1
    )
    torch.testing.assert_close(source.axes @ target.axes.T, 0.6 * ours.outer(theirs))
    assert source.centre.equal(ours) and target.centre.equal(theirs)


def test_site_moments_add_up_to_the_pooled_ones():
    z = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))
    replies = {
        name: {"mean": rows.mean(dim=0), "covariance": rows.T.cov(correction=0)}
        for name, rows in {"a": z[:2], "b": z[2:]}.items()
    }
    pooled = mixture(Sums({}, replies, [0, 1]), torch.tensor([0.25, 0.75]))
    torch.testing.assert_close(pooled.mean, z.mean(dim=0))
    torch.testing.assert_close(pooled.covariance, z.T.cov(correction=0))


def test_a_folded_layer_projects_by_itself():
    torch.manual_seed(0)
    layer, z, matrix, offset = (
        torch.nn.Linear(3, 2),
        torch.randn(4, 3),
        torch.randn(3, 3),
        torch.randn(3),
    )
    expected = layer(z @ matrix + offset)
    fold(layer, matrix, offset)
    torch.testing.assert_close(layer(z), expected)


def test_the_predictor_is_refitted_in_the_aligned_subspace_and_then_serves_the_target():
    server = ByHand(Sa, "abt", keys={"rounds": 8}, components=2)
    first, server.round = server.state["model"].clone(), 6
    server.step()
    with torch.no_grad():
        source, target = torch.cat([server.z("a"), server.z("b")]), server.z("t")
    ours, theirs = (torch.linalg.svd(z - z.mean(dim=0)).Vh[:2] for z in (source, target))
    centre, onto = source.mean(dim=0), theirs.T @ theirs
    aligned = (source - centre) @ ours.T @ ours @ onto + centre
    loss = cross_entropy(server.own.predictor(aligned), torch.cat([*server.y.values()]))
    torch.testing.assert_close(first - server.state["refitted"], server.gradient(loss))

    server.own.flat.load(server.state["refitted"])
    expected = server.own.predictor((target - target.mean(dim=0)) @ onto + centre)
    server.own.flat.load(server.state["model"])
    torch.testing.assert_close(server.own(server.x["t"]), expected)


def test_the_learning_rate_falls_within_each_phase():
    server = ByHand(Sa, "abt", keys={"rounds": 8})
    server.round, server.progress = 2, 2 / 8  # a third of the first six rounds
    torch.testing.assert_close(server.step(), server.gradient(server.labelled()))
    for server.round in (6, 7):
        server.step()
    assert server.sites["a"].progress == 0.5


def test_it_beats_fedavg_where_a_shortcut_misleads(tmp_path):
    data = shortcut(tmp_path)
    result = run(data, "sa")
    assert gain(data, result) > 0.2
