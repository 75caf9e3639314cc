"""The check that a self-training method ends with: has adapting gone wrong at a target?

It sets the adapted model's predictions beside an unadapted one's. It reads no target's labels, and
only a few means leave a target.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.errors import Notice
from fedmdmn.models.network import Network
from fedmdmn.training import concordance, self_training
from fedmdmn.training.clustering import CLUSTERING, Clustering

LEAST_AGREEMENT = 0.2
"""The top of what is called slight agreement, by Landis and Koch's names for kappa."""
MOST_FORCED = 0.05
"""The share of rows that may change class unexplained, which is the harm that is let pass."""


@dataclass(frozen=True)
class Signs:
    """What a target's rows say of its adaptation."""

    agreement: float
    """Between the two models, beyond chance."""
    coherence: float
    """Of the unadapted predictions between near rows, over that of the sources' labels."""
    forced: float
    """How much farther the class shares moved than the unadapted model's doubt allows, and than
    near rows bear out."""

    def fault(self, classes: int) -> str | None:
        """Why the adaptation cannot be trusted, if it cannot."""
        # Adapting sharpens what the unadapted model believes. Of two classes, a weak belief is as
        # likely to end wrong as right; among many, wrong guesses scatter and a weak one will do.
        if self.coherence < 1 / max(classes, 2):
            return (
                "the unadapted model gives unlike predictions to rows that are alike, so adapting "
                "had no firm start"
            )
        if self.forced > MOST_FORCED:
            return (
                "adapting forced class shares that the rows do not bear out, as it does where some "
                "classes are rarer than it expects"
            )
        if self.agreement < LEAST_AGREEMENT:
            return "the adapted model agrees with the unadapted one little more than by chance"
        return None


class HarmCheck(Part):
    name = "check"

    def __init__(self, plan: Plan, network: Network, on: bool) -> None:
        super().__init__(plan, network)
        self.clustering, self.on = Clustering(plan, network), on

    def passed(
        self, server: Server, unadapted: Tensor, adapted: Mapping[str, Tensor], shares: Tensor
    ) -> set[str]:
        """The targets that may keep their `adapted` models. Records the signs, and warns.

        `shares` are those of the sources whose labels are trusted.
        """
        if not self.on:
            message = "With fall_back off, nothing undoes the adapting where it has gone wrong."
            server.warn(Notice(None, "unguarded", message))
            return set(adapted)
        self.clustering.measure(server, unadapted, shares)
        clustering, classes = float(server[CLUSTERING]), len(self.plan.labels.classes)
        each, found = {target: {"adapted": model} for target, model in adapted.items()}, {}
        for target, reply in server.ask(self.compare, {"model": unadapted}, each).items():
            coherence = concordance.beyond_chance(reply["neighbours"])
            signs = Signs(
                agreement=concordance.beyond_chance(reply["between"]),
                coherence=coherence / clustering if coherence < clustering else 1.0,
                # A neighbour's vote is worth as much as neighbours agree at the sources.
                forced=float(reply["unexplained"] - clustering * reply["backing"]),
            )
            if fault := signs.fault(classes):
                server.warn(_undone(target, fault))
            figures = {name: round(value, 3) for name, value in asdict(signs).items()}
            found[target] = {"kept": float(not fault)} | figures
        server.record(adaptation=found)
        return {target for target, own in found.items() if own["kept"]}

    @exchange(
        "compare",
        between=PerSite("agreement sums", (2,)),
        neighbours=PerSite("agreement sums", (2,)),
        unexplained=PerSite("agreement sums"),
        backing=PerSite("agreement sums"),
    )
    def compare(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        rows, points = self.clustering.points(site)
        before = site.apply(site.network, rows)
        site.network.flat.load(inbox["adapted"])
        after = site.apply(site.network, rows)
        doubt = 1 - before.softmax(dim=1).amax(dim=1).mean()
        if classes := len(self.plan.labels.classes):
            before, after = before.argmax(dim=1), after.argmax(dim=1)
        first, second = self.clustering.labelling(before), self.clustering.labelling(after)
        reply = {
            "between": concordance.gaps(first, second),
            "neighbours": concordance.neighbour_gaps(points, first),
        }
        if not classes:
            return reply | dict.fromkeys(("unexplained", "backing"), torch.zeros(()))
        moved = (first - second).mean(dim=0).abs().sum() / 2
        unexplained = moved - self_training.reach(doubt, classes)
        return reply | {
            "unexplained": unexplained,
            "backing": concordance.backing(points, before, after),
        }


def _undone(target: str, fault: str) -> Notice:
    return Notice(
        target,
        "adaptation-undone",
        f'At "{target}" {fault}. It gets the unadapted model instead. Label a few of its rows '
        "before you rely on the predictions.",
    )
