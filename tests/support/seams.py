"""Plug-ins that lean on the seams between a method and the framework."""

import torch

from fedmdmn.methods.base import LOSS, UPDATE, Carries, Method, Total, exchange, weighted_sum
from fedmdmn.methods.site import label_loss
from fedmdmn.scenario import Settings

SECRET = torch.tensor([1234.5, -6789.25, 3141.5])


class PlainOptions(Settings):
    habit: str = ""


class Plain(Method):
    """FedAvg, with a habit that should change nothing."""

    name = "plain"
    Options = PlainOptions

    def start(self, server):
        if self.options.habit == "names":
            for name in ("distances", "shares", "survey", "source weights"):
                server.state[name] = torch.full((3,), 7.0)

    def round(self, server):
        replies = server.ask(self.train, {"model": server.state["model"]}, sites=self.plan.sources)
        server.state["model"] += weighted_sum(replies, "update", [0.5, 0.5])
        server.log(visits=float(replies["a"]["loss"]))

    @exchange(update=UPDATE, loss=LOSS)
    def train(self, site, inbox):
        habit, network = self.options.habit, site.network
        network.flat.load(inbox["model"])
        key = "fingerprint" if habit == "names" else "visits"
        if habit == "in place":
            site.state.setdefault(key, torch.zeros(())).add_(1)
        else:
            site.state[key] = site.state.get(key, torch.zeros(())) + 1
        site.state["secret"] = SECRET
        if habit == "zero first":
            network.zero_grad()

        def loss():
            if habit == "zero each step":
                network.zero_grad()
            x, y = site.labelled_batch()
            return label_loss(network(x), y)

        site.descend(loss)
        return {"update": network.flat.copy() - inbox["model"], "loss": site.state[key]}


def sender(carries, value):
    class Sender(Plain):
        def __init__(self, plan, network):
            super().__init__(plan, network)
            self.sizes["columns"] = plan.inputs.shape[0]

        def round(self, server):
            server.ask(self.send, {}, sites=["a"])

        @exchange(x=carries)
        def send(self, site, inbox):
            return {"x": value(site, site.take(site.training))}

    return Sender


Rows = sender(Carries("rows", ("rows", "rows")), lambda site, x: x)
Disguised = sender(Carries("row features", ("rows", "columns")), lambda site, x: x)
Features = sender(Carries("codes", ("rows", "features")), lambda site, x: site.network.encode(x))


class UnknownSize(Plain):
    @exchange(x=Carries("means", ("width",)))
    def send(self, site, inbox):
        return {}


class ForgetsTheModel(Plain):
    def round(self, server):
        server.ask(self.train, {"modl": server.state["model"]}, sites=["a"])


class UnknownSite(Plain):
    def round(self, server):
        server.ask(self.train, {"model": server.state["model"]}, sites=["a", "zurich"])


class Unmarked(Plain):
    def round(self, server):
        server.ask(self.start, {})


class UnsetState(Plain):
    def round(self, server):
        server.state["velocity"] += 1


class Totalled(Plain):
    """`Plain`, with a total where that adds up replies."""

    def round(self, server):
        model, halves = server.state["model"], torch.tensor([0.5, 0.5, 0])
        sums = server.sum(self.train, {"model": model}, sites=self.plan.sources, weights=halves)
        assert list(sums.replies["a"]) == ["loss"]
        model += sums["update"]
        server.log(visits=float(sums.each("loss")[0]))

    @exchange(update=Total("model updates", ("model",)), loss=LOSS)
    def train(self, site, inbox):
        return super().train(site, inbox)


class PeeksAtATotal(Totalled):
    round = Plain.round
