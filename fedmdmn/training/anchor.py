"""An unadapted model, trained beside an adapted one: to steer it, and to fall back on."""

from torch import Tensor

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.core.state import Key
from fedmdmn.core.sums import Sums, stacked
from fedmdmn.models.network import Network
from fedmdmn.training.server_optimiser import optimised
from fedmdmn.training.supervised import Supervised

ANCHOR = Key("anchor")
ROWS = 256


class Anchor(Supervised):
    name = memory = "anchor"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network, unsummed=("update",))  # for `Focus`

    def advance(self, server: Server, shares: Tensor) -> Sums:
        """A round of FedAvg, on the batches that `fedavg` draws. Gives the sources' replies."""
        here = self.plan.among(server.present) & (shares > 0)
        with optimised(self, server, ANCHOR):
            return self.average(server, shares * here / shares[here].sum(), ANCHOR)

    def predictions(self, server: Server) -> tuple[Tensor, Tensor, Tensor]:
        """For each target: the mean probabilities, the predicted shares, and the mean doubt."""
        replies = server.ask(self.predict, {"model": server[ANCHOR]}, sites=self.plan.targets)
        replies = {target: replies[target] for target in self.plan.targets}
        return stacked(replies, "mean"), stacked(replies, "shares"), stacked(replies, "doubt")

    @exchange(
        "predict",
        mean=PerSite("predicted shares", ("outputs",)),
        shares=PerSite("predicted shares", ("outputs",)),
        doubt=PerSite("predicted shares"),
    )
    def predict(self, site: Site, inbox: Payload) -> Payload:
        site.network.flat.load(inbox["model"])
        probabilities = site.apply(site.network, site.sample(ROWS)).softmax(dim=1)
        sure, classes = probabilities.max(dim=1)
        shares = classes.bincount(minlength=self.sizes["outputs"]) / len(classes)
        return {"mean": probabilities.mean(dim=0), "shares": shares, "doubt": 1 - sure.mean()}
