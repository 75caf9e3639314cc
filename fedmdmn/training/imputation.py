"""Learn how to fill each column's gaps, from one sum over the sources' complete rows.

The outcome plays no part, so a new patient's gaps are filled as those in training were. This holds
if a value is missing at random, given the other columns.
"""

import torch
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.data import open_reader
from fedmdmn.data.features import Index
from fedmdmn.errors import Notice, listing
from fedmdmn.models.filling import PREFIX, absent, gaps_in
from fedmdmn.models.network import Network
from fedmdmn.privacy.counts import FEWEST_A_TERM
from fedmdmn.training.likelihood import MOST_HESSIAN_VALUES

_NEARLY_ALL = 0.9
"""Without complete rows, only columns that this share of rows have predict others."""
_PRODUCTS = Total("feature moments", ("terms", "terms"), torch.float64)
_PRESENT = Total("site-level sums", ("terms",), torch.float64)


class Imputation(Part):
    name = "imputation"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.terms = self.sizes["terms"] = plan.inputs.shape[0] + 1

    def learn(self, server: Server) -> dict[str, Tensor]:
        """The tensors of a `Filling`; none if there are no gaps, or no site may send products."""
        plan = self.plan
        if plan.inputs.modality != "vector":
            return {}
        inputs = open_reader(plan.scenario.data).explain(plan.inputs, None)
        if not any(each.gaps for each in inputs):
            return {}
        if self.terms**2 * len(plan.sources) <= MOST_HESSIAN_VALUES:
            places = torch.eye(len(inputs))[[each.gaps for each in inputs]]
            found = {"columns": gaps_in(inputs), "places": places}
            if (equations := self._equations(server, found)) is not None:
                weight, bias = equations[:, :-1].float(), equations[:, -1].float()
                found |= {"weight": weight.contiguous(), "bias": bias.contiguous()}
                return {PREFIX + name: value for name, value in found.items()}
        names = listing(dict.fromkeys(f'"{each.column}"' for each in inputs if each.gaps))
        message = (
            "There are too many columns for so few patients at a site to predict the gaps in "
            f"{names}, so each counts as the mean, or as no category. That can bias the "
            "coefficients of related columns. Use fewer columns."
        )
        server.warn(Notice(None, "mean-filled", message))
        return {}

    def _equations(self, server: Server, gaps: Payload) -> Tensor | None:
        """For each input with gaps, a regression on the other columns and a constant."""
        columns, places = functional.pad(gaps["columns"], (0, 1)), gaps["places"].argmax(dim=1)
        enough, sources = FEWEST_A_TERM * self.terms, self.plan.sources
        sums = server.sum(self.products, gaps, None, sources)
        products, present = sums["products"], sums["present"] / sums["present"][-1]
        if products[-1, -1] >= enough:
            # The other columns have gaps too, so the products are made what they would be then.
            same = (columns.T @ columns > 0).fill_diagonal_(True)
            seen = products * torch.where(same, present, present.outer(present))
            return _regressions(seen, (present * products)[places], columns > 0, present > 0)
        sums = server.sum(self.all_products, gaps, None, sources)
        if (seen := sums["products"])[-1, -1] < enough:
            return None
        message = (
            "Few rows are complete, so gaps are predicted only from the columns that nearly all "
            "rows have. That corrects less of any bias. Drop the columns that are mostly empty."
        )
        server.warn(Notice(None, "few-complete-rows", message))
        present = sums["present"] / sums["present"][-1]
        pulls = seen[places] / present[places, None].clamp(min=1e-9)
        return _regressions(seen, pulls, columns > 0, present >= _NEARLY_ALL)

    @exchange("products", products=_PRODUCTS, present=_PRESENT)
    def products(self, site: Site, inbox: Payload) -> Payload:
        """Of the complete rows, with a column of ones; and how many of all have each input."""
        assert isinstance(site, Source) and site.complete
        present = _present(site, inbox)
        complete = site.complete() if present.all() else site.training[:0]
        return {"products": self._products(site, complete), "present": present}

    @exchange("all products", products=_PRODUCTS, present=_PRESENT)
    def all_products(self, site: Site, inbox: Payload) -> Payload:
        """The same of all rows, where a gap is 0. They are what the first Hessian holds."""
        products = self._products(site, site.training)
        return {"products": products, "present": _present(site, inbox) * (products[-1, -1] > 0)}

    def _products(self, site: Site, rows: Index) -> Tensor:
        """Those of too few patients would be the rows themselves, and are not sent."""
        patients = site.patients.headcount(rows)
        if not patients or (site.least > 1 and patients < FEWEST_A_TERM * self.terms):
            return torch.zeros(self.terms, self.terms, dtype=torch.float64)
        x = functional.pad(site.features.take(rows).cpu().double(), (0, 1), value=1)
        return x.T @ x


def _present(site: Site, gaps: Payload) -> Tensor:
    gone = absent(site.features.take(site.training).cpu(), gaps["columns"])
    return len(gone) - functional.pad(gone.float().sum(dim=0) @ gaps["places"], (0, 1)).double()


def _regressions(seen: Tensor, pulls: Tensor, own: Tensor, usable: Tensor) -> Tensor:
    """Ridge regressions on the `usable` terms but each one's `own`, from one inverse.

    `seen` are the terms' products, and each row of `pulls` their products with what is predicted.
    """
    # The prior is that the other columns together explain about half of an input's variance.
    ridge = functional.pad(torch.full((len(seen) - 1,), len(seen) / 2), (0, 1)).diag()
    inverse = torch.zeros_like(seen)
    inverse[usable.outer(usable)] = torch.linalg.inv((seen + ridge)[usable][:, usable]).flatten()
    found = pulls @ inverse
    for row, out in zip(found, own & usable, strict=True):  # which holds those terms at zero
        row -= torch.linalg.solve(inverse[out][:, out], row[out]) @ inverse[out]
    return found * ~own
