"""A method, a reader and an encoder as they could be written against the first release."""

import numpy as np
import torch
from torch import nn

from fedmdmn.data.reader import DataSpec, Inputs, Reader, Rows, Summary
from fedmdmn.methods.base import (
    DISTANCES,
    LOSS,
    UPDATE,
    Carries,
    Method,
    Notice,
    Part,
    exchange,
    stacked,
    weighted_sum,
)
from fedmdmn.methods.site import Source, label_loss
from fedmdmn.scenario import Settings


class Centres(Part):
    name = "centres"

    @exchange(mean=Carries("feature means", ("features",)))
    def measure(self, site, inbox):
        site.network.flat.load(inbox["model"])
        site.scratch["model"] = inbox["model"]
        return {"mean": site.apply(site.network.encode, site.sample(16)).mean(dim=0)}


class PullOptions(Settings):
    pull: float = 0.1


class Pull(Method[PullOptions]):
    name = "pull"
    Options = PullOptions

    def __init__(self, plan, network):
        super().__init__(plan, network)
        self.centres = Centres(plan, network)

    def start(self, server):
        server.state["shares"] = self.plan.shares() ** 2
        server.record(farthest=float(server[DISTANCES].max()))
        server.warn(Notice(self.plan.targets[0], "own", "A plug-in's warning."))

    def round(self, server):
        centre = stacked(server.ask(self.centres.measure, {"model": server.state["model"]}), "mean")
        each = {site: {"centre": centre[self.plan.index[site]]} for site in self.plan.sources}
        replies = server.ask(self.train, {}, each)
        shares = [float(self.plan.shares()[self.plan.index[site]]) for site in replies]
        server.state["model"] += weighted_sum(replies, "update", shares)
        server.log(visits=float(stacked(replies, "loss").max()), present=len(server.present))

    @exchange(update=UPDATE, loss=LOSS)
    def train(self, site, inbox):
        assert isinstance(site, Source)
        site.state["visits"] = site.state.get("visits", torch.zeros(())) + 1
        site.state["before"] = site.network.flat.values  # assigning takes a copy

        def loss():
            x, y = site.labelled_batch()
            away = (site.network.encode(site.batch()).mean(dim=0) - inbox["centre"]).square().sum()
            return label_loss(site.network(x), y) + self.options.pull * away

        site.descend(loss)
        return {
            "update": site.network.flat.copy() - site.state["before"],
            "loss": site.state["visits"],
        }


class Held:
    def __init__(self, x):
        self.x = x

    def __len__(self):
        return len(self.x)

    def take(self, index):
        return torch.from_numpy(self.x[index])


class Blobs(Reader):
    Spec = DataSpec

    def site_names(self):
        return ["a", "b", "t"]

    def read(self, site):
        y = np.arange(60) % 2
        x = np.random.default_rng(ord(site)).normal(size=(60, 3)) + 3 * y[:, None] - 1.5
        return Rows({"x": x.astype(np.float32)}, np.arange(60), y.astype(str), "row {}".format)

    def read_new(self, path, inputs):
        return [(None, self.read("t"))]

    def summarise(self, site, rows):
        return Summary({})

    def agree(self, summaries, sources):
        return Inputs(modality="vector", shape=(3,)), []

    def transform(self, site, rows, inputs):
        return Held(rows.x["x"])


def encoder(shape, width):
    return nn.Sequential(nn.Linear(shape[0], width), nn.Tanh())
