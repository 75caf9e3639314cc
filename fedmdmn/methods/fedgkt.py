"""Group knowledge transfer (He, Annavaram, Avestimehr 2020), for sites with little computing power.

A source trains only the network's first layer, the extractor, under a small head. The server trains
the rest, the trunk, on the features that the sources send. Each learns from the other's logits.

Checked against notes on https://github.com/FedML-AI/FedML. Here the network is that of the other
methods, cut after its first convolution, or for vectors after the encoder. A round sends the rows
of its local steps, not all rows. Extractors go to the server, so that targets can borrow them.
"""

from collections import OrderedDict
from copy import deepcopy

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from fedmdmn.core.exchange import TOTAL_LOSS, Payload, PerSite, exchange
from fedmdmn.core.method import Method, Server
from fedmdmn.core.optimisers import Optimiser
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import DISTANCES, MODEL, Key
from fedmdmn.errors import RunError
from fedmdmn.models.flat import Flat
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.scenario import Settings

EXTRACTORS, MEMORY = Key("extractors"), Key("momentum")
POOLED_SIDE = 4


class FedGktOptions(Settings):
    weight: float = Field(default=1.0, ge=0)
    temperature: float = Field(default=3.0, gt=0)


def cut(network: Network) -> tuple[nn.Module, nn.Module]:
    """The extractor and the trunk. Only a built-in list of convolutions is divided."""
    encoder = network.encoder
    if isinstance(encoder, nn.Sequential) and not network.own:
        layers = [i for i, part in enumerate(encoder) if isinstance(part, nn.Conv1d | nn.Conv2d)]
        if len(layers) > 1:
            return encoder[: layers[1]], nn.Sequential(encoder[layers[1] :], network.predictor)
    return encoder, network.predictor


def small_head(shape: torch.Size, outputs: int) -> nn.Module:
    """One linear layer, on a coarse grid of a convolution's features. It starts at zero."""
    pools = {2: nn.AdaptiveAvgPool1d(POOLED_SIDE), 3: nn.AdaptiveAvgPool2d(POOLED_SIDE)}
    pool = pools.get(len(shape), nn.Identity())
    linear = nn.Linear(pool(torch.zeros(1, *shape)).numel(), outputs)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(pool, nn.Flatten(), linear)


class FedGkt(Method[FedGktOptions]):
    name = "fedgkt"
    Options = FedGktOptions
    needs = ("row-features",)
    regression = averages_updates = False
    adapts = False

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        extractor, self.trunk = cut(network)
        self.shape = torch.Size([network.features])
        if extractor is not network.encoder:
            with torch.no_grad():
                example = torch.ones(2, *network.input_shape, device=network.device)
                self.shape = extractor.eval()(example).shape[1:]
        head = small_head(self.shape, plan.labels.outputs).to(network.device)
        self.edge = nn.Sequential(OrderedDict(encoder=deepcopy(extractor), head=head))
        self.flat = Flat(self.edge, {f"encoder.{name}" for name in network.findings.moving})
        self.first = self.flat.copy()
        self.in_extractor = torch.zeros(self.sizes["model"], dtype=torch.bool)
        for name in self.flat.spans.keys() & network.flat.spans.keys():
            self.in_extractor[network.flat.spans[name]] = True
        self.sizes |= {"features": self.shape.numel(), "extractor": int(self.in_extractor.sum())}

    def start(self, server: Server) -> None:
        first = server[MODEL][self.in_extractor]
        server[EXTRACTORS] = first.repeat(len(self.plan.sources), 1)
        server[MEMORY] = self._optimiser(server).fresh_memory()

    def round(self, server: Server) -> None:
        state, sources = server.state, self.plan.sources
        taught = {s: {"logits": state[f"logits {s}"]} if server.round else {} for s in sources}
        sums = server.sum(self.train, {}, taught)
        replies = sums.replies
        for site, reply in replies.items():
            y, rows = reply["labels"], {len(reply[key]) for key in ("features", "logits", "labels")}
            if len(rows) > 1 or not torch.isin(y, torch.arange(self.sizes["outputs"])).all():
                raise RunError(f'site "{site}": its features, logits and labels do not fit.')
        server[EXTRACTORS] = sums.each("extractor")
        server.log(loss=float(sums["loss"]) / len(sources))
        self._train_trunk(server, replies)
        with torch.no_grad():
            for site, reply in replies.items():
                state[f"logits {site}"] = self.trunk.eval()(self._unflattened(reply["features"]))

    def model(self, server: Server) -> Model:
        """A source predicts with its own extractor, and a target with its nearest source's."""
        plan, named = self.plan, self.network.flat.named
        nearest = server[DISTANCES][:, ~plan.is_target()].argmin(dim=1).tolist()
        whole = [
            named(server[MODEL].masked_scatter(self.in_extractor, extractor))
            for extractor in server[EXTRACTORS]
        ]
        lent = dict(zip(plan.sites, nearest, strict=True))
        lent |= {source: number for number, source in enumerate(plan.sources)}
        usual = lent[plan.targets[0]]
        own = {
            site: {name: t for name, t in whole[number].items() if name in self.flat.spans}
            for site, number in lent.items()
            if number != usual
        }
        return Model("network", whole[usual], own)

    def _optimiser(self, server: Server) -> Optimiser:
        return Optimiser(self.plan.scenario.train, server.progress, self.network.flat.parameters)

    def _unflattened(self, features: Tensor) -> Tensor:
        return features.float().view(-1, *self.shape)

    def _train_trunk(self, server: Server, replies: dict[str, Payload]) -> None:
        """One pass over the round's rows."""
        z, logits, y = (
            torch.cat([reply[key] for reply in replies.values()])
            for key in ("features", "logits", "labels")
        )
        flat, optimiser = self.network.flat, self._optimiser(server)
        flat.load(server[MODEL])
        self.trunk.train()
        in_trunk = ~self.in_extractor[: len(flat.parameters)]
        for rows in torch.randperm(len(y)).split(self.plan.scenario.train.batch_size or 0):
            flat.gradient.zero_()
            outputs = self.trunk(self._unflattened(z[rows]))
            self._loss(outputs, y[rows].long(), logits[rows].float()).backward()
            optimiser.step(flat.gradient, server[MEMORY], in_trunk)
        server[MODEL] = flat.copy()

    def _loss(self, outputs: Tensor, y: Tensor, taught: Tensor | None) -> Tensor:
        labelled, heat = self.plan.task.loss(outputs, y), self.options.temperature
        if taught is None:
            return labelled
        ours, theirs = ((logits / heat).log_softmax(dim=1) for logits in (outputs, taught))
        apart = functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        return labelled + self.options.weight * heat**2 * apart

    @exchange(
        "train",
        features=PerSite("row features", ("rows", "features")),
        logits=PerSite("row features", ("rows", "outputs")),
        labels=PerSite("labels", ("rows",), torch.int64),
        extractor=PerSite("model updates", ("extractor",)),
        loss=TOTAL_LOSS,
    )
    def train(self, site: Site, inbox: Payload) -> Payload:
        """Train on the rows that the server has answered for, and send those of the next round."""
        assert isinstance(site, Source)
        train, device = self.plan.scenario.train, site.network.device
        assert train.local_steps and train.batch_size
        count, size = train.local_steps * train.batch_size, train.batch_size
        rows = site.state["rows"].numpy() if inbox else site.draw(count)
        batches = iter(torch.arange(count).split(size))

        def loss() -> Tensor:
            batch = next(batches)
            taught = inbox["logits"][batch].to(device) if inbox else None
            own = rows[batch.numpy()]
            return self._loss(self.edge(site.batch(own)), site.labels(own), taught)

        self.flat.load(site.state.get("edge", self.first))
        self.edge.train()
        mean = site.descend(loss, self.flat)
        rows = site.draw(count)
        site.state["edge"], site.state["rows"] = self.flat.values, torch.from_numpy(rows)
        with torch.no_grad():
            z = self.edge.eval()[0](site.batch(rows))
            logits = self.edge[1](z)
        return {
            "features": z.flatten(1),
            "logits": logits,
            "labels": site.labels(rows),
            "extractor": self.flat.copy()[self.flat.mask("encoder")],
            "loss": mean,
        }
