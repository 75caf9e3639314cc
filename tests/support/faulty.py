"""Plug-in methods whose site "b" misbehaves in the second round, and other test plug-ins."""

import os
import time
from pathlib import Path

import torch

from fedmdmn.core.exchange import LOSS, Carries, Total, exchange
from fedmdmn.data.arrays.reader import ArraysReader
from fedmdmn.engines.simulation import simulate
from fedmdmn.errors import RunError
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.methods.mdmn import Mdmn
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.federation import Federation


class Faulty(FedAvg):
    def round(self, server):
        shared, shares = {"model": server.state["model"]}, self.shares()
        server.state["model"] += server.sum(self.train, shared, None, self.plan.sources, shares)[
            "update"
        ]

    @exchange(update=Total("model updates", ("model",)), loss=LOSS)
    def train(self, site, inbox):
        reply = self.steps.train(site, inbox)
        return self.spoil(reply) if site.name == "b" and site.progress else reply


class Raises(Faulty):
    def spoil(self, reply):
        raise ZeroDivisionError("planted")


class Dies(Faulty):
    def spoil(self, reply):
        os._exit(1)


class NotFinite(Faulty):
    def spoil(self, reply):
        return reply | {"loss": torch.tensor(torch.nan)}


class WrongShape(Faulty):
    def spoil(self, reply):
        return reply | {"update": reply["update"][:1]}  # it would broadcast without complaint


class Undeclared(Faulty):
    def spoil(self, reply):
        return reply | {"rows": torch.ones(3)}


class Incomplete(Faulty):
    def spoil(self, reply):
        return {"loss": reply["loss"]}


class AsksForRows(FedAvg):
    def round(self, server):
        server.ask(self.rows, {}, sites=["b"])

    @exchange(x=Carries("rows", ("rows", "rows")))
    def rows(self, site, inbox):
        return {"x": site.take(site.training)}


class SpoilsTheModel(FedAvg):
    def round(self, server):
        server.state["model"] /= 0


class Held(Mdmn):
    """mdmn, but with $HOLD set the third round makes that file and waits until it is gone."""

    def round(self, server):
        if server.round == 2 and "HOLD" in os.environ:
            flag = Path(os.environ["HOLD"])
            flag.touch()
            while flag.exists():
                time.sleep(0.02)
        super().round(server)


class Hangs(Faulty):
    def spoil(self, reply):
        time.sleep(600)


class WrongType(Faulty):
    def spoil(self, reply):
        return reply | {"update": reply["update"].long()}


class Traced(ArraysReader):
    """Writes down, in $TRACE, the machine that reads each site."""

    def read(self, site):
        with Path(os.environ["TRACE"]).open("a") as trace:
            print(site, os.environ.get("MACHINE"), file=trace)
        return super().read(site)


def hang_then_die(file):
    """Print the error of each fault, on one Ray worker. It has 1 s to answer in round 2."""
    scenario, hung = resolve(file, {"targets": ["a"]}).scenario, []

    def work(channel):
        def hurry(fit):
            channel.timeout = 1 if fit.done else 600

        federation = Federation(channel, scenario)
        if not hung:
            try:
                federation.begin(federation.enrol("faulty:Hangs")).train(hurry)
            except RunError as error:
                hung.append(error)
        channel.timeout = 600
        federation.fit("faulty:Dies")

    try:
        simulate("ray", scenario, ["a", "b"], None, work)
    except RunError as error:
        print(*hung, error, sep="\n")
