"""FedAvg in pfl 0.6, on our rows, schedule and first weights, with fused SGD and no evaluation.

The network is ours in PyTorch's own layers, with channels last. Whatever has no weights and comes
first is applied to the rows beforehand. The setting is "in turn" with ours, or "alone".
"""

from functools import partial

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import HyperParam, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel
from shared import SETTING, Local, Stopwatch, accuracy_of, report
from torch import nn

from fedmdmn.core.optimisers import step_size


def plain(layer):
    if isinstance(layer, nn.Conv2d):
        own = nn.Conv2d(layer.in_channels, layer.out_channels, 5, padding=layer.padding)
        own.load_state_dict(layer.state_dict())
        return [own.to(memory_format=torch.channels_last), nn.MaxPool2d(2, ceil_mode=True)]
    return [] if isinstance(layer, nn.Identity) else [layer]


ours = Local()
plan, train, first = ours.plan, ours.plan.scenario.train, ours.plan.network()
view, *layers = (*first.encoder, *first.predictor)
network = nn.Sequential(*(own for layer in layers for own in plain(layer)))
network.loss = lambda x, y: nn.functional.cross_entropy(network(x), y)
network.metrics = lambda x, y: {}
rows = {name: (view(x), y) for name in plan.sources for x, y in [ours.rows(name)]}


class Schedule(HyperParam, TrainingProcessCallback):
    def __init__(self, after_round):
        self.after_round, self.done = after_round, 0

    def value(self):
        return step_size(train, self.done / plan.rounds)

    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        if self.done == central_iteration:  # pfl also calls a hyperparameter that is a callback
            self.done += 1
            self.after_round()
        return False, Metrics()


class Averaging(FederatedAveraging):
    def simulate_one_user(self, model, user_dataset, central_context):
        object.__setattr__(central_context, "do_evaluation", False)
        return super().simulate_one_user(model, user_dataset, central_context)


def dataset(name):
    x, y = rows[name]
    drawn = torch.randint(len(x), (train.local_steps * train.batch_size,))
    return Dataset((x[drawn], y[drawn]), user_id=name)


def accuracy_after_training(after_round):
    optimiser = partial(torch.optim.SGD, weight_decay=train.weight_decay, fused=True)
    model = PyTorchModel(network.train(), optimiser, torch.optim.SGD(network.parameters(), lr=1.0))
    federation = FederatedDataset(dataset, get_user_sampler("minimize_reuse", list(rows)))
    schedule = Schedule(after_round)
    Averaging().run(
        NNAlgorithmParams(plan.rounds, plan.rounds, len(rows), None),
        SimulatedBackend(federation, federation),
        model,
        NNTrainHyperParams(train.batch_size, 1, schedule, train.clip),
        callbacks=[schedule],
        send_metrics_to_platform=False,
    )
    x, y = ours.rows(plan.targets[0], scored=True)
    return accuracy_of(network, view(x), y)


if SETTING == "in turn":
    report(**ours.in_turn_with(accuracy_after_training))
else:
    watch = Stopwatch()
    report(accuracy=accuracy_after_training(watch.lap), seconds=watch.seconds)
