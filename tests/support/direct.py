"""Sites and a server with no messaging, for tests of a method's arithmetic."""

import numpy as np
import torch

from fedmdmn.core.defaults import with_defaults
from fedmdmn.core.exchange import Declared, handler_name
from fedmdmn.core.method import handlers
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.data.features import Dense
from fedmdmn.data.reader import Inputs
from fedmdmn.scenario import Scenario
from fedmdmn.server.aggregate import add_up
from fedmdmn.tasks.task import Labels


class Direct:
    """Calls handlers in place. `data` maps a site to (x, y); y is None at a target."""

    def __init__(self, data, build, **keys):
        targets = [name for name, (_, y) in data.items() if y is None]
        keys["model"] = {"view": "plain"} | keys.get("model", {})
        keys.setdefault("method", "mdmn")
        inputs = Inputs(modality="vector", shape=next(iter(data.values()))[0].shape[1:])
        self.plan = Plan(
            scenario=with_defaults(Scenario(data={}, targets=targets, **keys), inputs, [1], 2),
            sites=tuple(data),
            rows=tuple(len(x) for x, _ in data.values()),
            inputs=inputs,
            labels=Labels(task="classification", classes=("a", "b"), shares=(0.5, 0.5)),
        )
        self.sites = {}
        for name, (x, y) in data.items():
            rows = np.arange(len(x))
            common = name, self.plan, self.plan.network(), Dense(x.numpy()), rows
            self.sites[name] = (
                Site(*common) if y is None else Source(*common, y=y.numpy(), validation=rows[:0])
            )
        self.part = build(self.plan, self.plan.network())
        self.handlers = {n: handlers(build(self.plan, s.network)) for n, s in self.sites.items()}
        self.state = {"model": self.part.network.flat.copy()}
        self.round, self.progress, self.metrics = 0, 0.0, {}
        self.present, self.framework, self.notices = self.plan.sites, {}, []

    @property
    def stage(self):
        return self.round

    def __getitem__(self, key):
        return (self.framework if key.framework else self.state)[key.name]

    def __setitem__(self, key, value):
        (self.framework if key.framework else self.state)[key.name] = value

    def ask(self, handler, shared, each=None, sites=None):
        replies, asked = {}, set(each or self.sites if sites is None else sites)
        for name in (name for name in self.present if name in asked):
            self.sites[name].progress = self.progress
            inbox = {k: v.clone() for k, v in (shared | (each or {}).get(name, {})).items()}
            reply = self.handlers[name][handler_name(handler)](self.sites[name], inbox)
            replies[name] = {key: torch.as_tensor(v).detach() for key, v in reply.items()}
        return replies

    def sum(self, handler, shared, each=None, sites=None, weights=None):
        replies = self.ask(handler, shared, each, sites)
        return add_up(self.plan, Declared.by(handler), replies, weights)

    def log(self, **metrics):
        self.metrics.update(metrics)

    record = log

    def warn(self, notice):
        self.notices.append(notice)
