"""Learn how to fill each column's gaps, from one sum over the sources' complete rows.

The outcome plays no part, so a new patient's gaps are filled as those in training were. This holds
if a value is missing at random, given the other columns.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedmdmn.core.exchange import Payload, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site
from fedmdmn.data import open_reader
from fedmdmn.errors import Notice, listing
from fedmdmn.models.filling import PREFIX, absent, gaps_in
from fedmdmn.models.network import Network
from fedmdmn.privacy.counts import Patients
from fedmdmn.privacy.splits import safely_summed
from fedmdmn.training.likelihood import FEWEST_A_TERM


class Imputation(Part):
    name = "imputation"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.sizes["terms"] = plan.inputs.shape[0] + 1

    def learn(self, server: Server) -> dict[str, Tensor]:
        """The tensors of a `Filling`; none if there are no gaps, or too few complete rows."""
        plan = self.plan
        if plan.inputs.modality != "vector":
            return {}
        inputs = open_reader(plan.scenario.data).explain(plan.inputs, None)
        if not len(columns := gaps_in(inputs)):
            return {}
        places = torch.eye(len(inputs))[[each.gaps for each in inputs]]
        sums = server.sum(self.products, {"columns": columns, "places": places}, None, plan.sources)
        products, present = sums["products"], sums["present"] / sums["present"][-1]
        if products[-1, -1] < FEWEST_A_TERM * len(products):
            names = listing(dict.fromkeys(f'"{each.column}"' for each in inputs if each.gaps))
            message = (
                f"Too few rows are complete to predict the gaps in {names}, so each counts as the "
                "mean, or as no category. That can bias the coefficients of related columns. Drop "
                "the columns that are mostly empty."
            )
            server.warn(Notice(None, "mean-filled", message))
            return {}
        equations = _equations(products, present, functional.pad(columns, (0, 1)), places).float()
        found = {"columns": columns, "places": places}
        found |= {"weight": equations[:, :-1].contiguous(), "bias": equations[:, -1].contiguous()}
        return {PREFIX + name: value for name, value in found.items()}

    @exchange(
        "products",
        products=Total("feature moments", ("terms", "terms"), torch.float64),
        present=Total("site-level sums", ("terms",), torch.float64),
    )
    def products(self, site: Site, inbox: Payload) -> Payload:
        """Of the complete rows, with a column of ones; and how many of all have each input."""
        x = site.features.take(site.training).cpu()
        gone = absent(x, inbox["columns"])
        complete, patients = ~gone.any(dim=1).numpy(), site.patients.of(site.training)
        if patients.least > 1:
            many = Patients(patients.group, FEWEST_A_TERM * self.sizes["terms"])
            complete = safely_summed(complete, x.numpy(), patients, many)
        rows = functional.pad(x[np.flatnonzero(complete)].double(), (0, 1), value=1)
        lacking = functional.pad(gone.float().sum(dim=0) @ inbox["places"], (0, 1))
        return {"products": rows.T @ rows, "present": len(x) - lacking.double()}


def _equations(products: Tensor, present: Tensor, columns: Tensor, places: Tensor) -> Tensor:
    """For each input with gaps, a ridge regression on the other columns and a constant.

    Those columns have gaps too, so the `products` are first made what they would be with them.
    """
    same = (columns.T @ columns > 0).fill_diagonal_(True)
    seen = products * torch.where(same, present, present.outer(present))
    # The prior is that the other columns together explain about half of an input's variance.
    ridge = functional.pad(torch.full((len(products) - 1,), len(products) / 2), (0, 1)).diag()
    found = products.new_zeros(columns.shape)
    for row, place in enumerate(places.argmax(dim=1)):
        others = columns[row] == 0
        matrix, pull = (seen + ridge)[others][:, others], (present * products[place])[others]
        found[row, others] = torch.linalg.solve(matrix, pull)
    return found
