"""The server's own step: a round's whole change to the model is taken as a gradient."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from fedmdmn.core.method import Part, Server
from fedmdmn.core.state import Key
from fedmdmn.scenario import TrainSettings

SECOND_BETA, TAU = 0.99, 1e-3


def server_step(train: TrainSettings, change: Tensor, moments: Tensor) -> Tensor:
    """What to add in place of `change`. `moments` (2, parameters) are advanced in place.

    `momentum` is FedAvgM (Hsu et al. 2019). `adam` is FedAdam (Reddi et al. 2021, algorithm 2),
    which does not correct the moments' bias. Here the second begins at 0, not at tau squared.
    """
    assert train.server_rate is not None and train.server_momentum is not None
    first, second = moments.unbind()
    if train.server_optimiser == "momentum":
        return first.mul_(train.server_momentum).add_(change).mul(train.server_rate)
    first.lerp_(change, 1 - train.server_momentum)
    second.lerp_(change.square(), 1 - SECOND_BETA)
    return first.mul(train.server_rate).div_(second.sqrt() + TAU)


@contextmanager
def optimised(part: Part, server: Server, model: Key) -> Iterator[None]:
    """Put what is done to `server[model]` within, once a round, through `train.server_optimiser`.

    It needs no site's own update, so it works under masks. Running statistics stay as averaged.
    """
    train, size = part.plan.scenario.train, len(part.network.flat.parameters)
    if train.server_optimiser == "average":
        yield
        return
    before, moments = server[model][:size].clone(), Key(f"{model.name} moments", framework=True)
    yield
    if not server.round:
        server[moments] = torch.zeros(2, size)
    after = server[model]
    step = server_step(train, after[:size] - before, server[moments])
    server[model] = torch.cat([before + step, after[size:]])
