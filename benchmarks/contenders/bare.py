"""The floor: mdmn's steps as one loop on our layers, with no sites, messages or checks."""

import torch
from shared import Local, accuracy_of, report
from torch.nn.functional import cross_entropy

from fedmdmn.core.optimisers import Optimiser, adam_step, ramp
from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.training import matching

torch.manual_seed(0)
ours = Local()
plan = ours.plan
train, network = plan.scenario.train, plan.network()
method, flat = Mdmn(plan, network), network.flat
critic, options = method.critic.critic, method.options
beta, shares = matching.betas(plan.is_target()), plan.shares()
data = [ours.rows(site) for site in plan.sites]


def accuracy_after_training(after_round):
    model, state, weight = flat.copy(), {"critic": critic.initial(0)}, torch.maximum(shares, beta)
    momenta, smoothed = torch.zeros(len(data), len(model)), torch.zeros(len(data), len(data))
    weights = matching.matching_weights(smoothed, options.kappa, True)
    target_train = train.model_copy(update={"weight_decay": 0.0})
    for round in range(plan.rounds):
        flat.load(model)
        with torch.no_grad():
            probes = [network.eval().encode(x[torch.randperm(len(x))[:128]]) for x, _ in data]
        rows = matching.coefficients(weights, beta)
        for _ in range(method.critic.exchanges):
            gradient, means = 0, torch.empty_like(rows)
            for d, (probe, row) in enumerate(zip(probes, rows, strict=True)):
                z, checked = probe[torch.randperm(128)[:64]], row.abs().multinomial(64, True)
                own, means[d] = critic.gradient(
                    state["critic"], z, row, 5 * row.abs().sum(), checked
                )
                gradient = gradient + own
            adam_step(state, "critic", gradient, method.critic.rate)
        smoothed = 0.9 * smoothed + 0.1 * matching.distances_from(means)
        weights = matching.matching_weights(smoothed, options.kappa, True)
        rows = matching.coefficients(weights, beta) * options.rho * ramp(round / plan.rounds)
        gaps, update = matching.gaps(means, weights), torch.zeros_like(model)
        network.train()
        for d, (x, y) in enumerate(data):
            flat.load(model)
            start = None
            for batch in torch.randint(len(x), (train.local_steps, train.batch_size)):
                flat.gradient.zero_()
                z = network.encode(x[batch])
                now = critic.means(state["critic"], z)
                start = now.detach() if start is None else start
                loss = matching.clamped(rows[d] / weight[d], now.detach(), start, gaps[d]) @ now
                if shares[d]:
                    loss = loss + shares[d] / weight[d] * cross_entropy(
                        network.predict(z), y[batch]
                    )
                loss.backward()
                own = train if shares[d] else target_train
                Optimiser(own, round / plan.rounds, flat.parameters).step(flat.gradient, momenta[d])
            update.add_(flat.values - model, alpha=weight[d])
        model += update
        after_round()
    flat.load(model)
    return accuracy_of(network, *ours.rows(plan.targets[0], scored=True))


report(**ours.in_turn_with(accuracy_after_training))
