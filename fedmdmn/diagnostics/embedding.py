"""A sample of rows' features before and after training, for the report's t-SNE.

It is opt-in, because per-row features leave the sites. It runs after the model is final.
"""

from io import BytesIO

import numpy as np
import torch

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.site import Site, Source

ROWS_A_SITE, ROWS_IN_ALL = 200, 1000
FEATURES = PerSite("row features", ("rows", "features"))


class Embedding(Part):
    name = "embedding"

    def gathered(self, server: Server) -> bytes:
        """An `.npz` of `before` and `after` (rows, features), and each row's `site` and `label`."""
        models = {"before": self.plan.network().flat.copy(), "after": server.state["model"]}
        replies = server.ask(self.sample, models).values()
        before, after, label = (
            torch.cat([reply[field] for reply in replies]).numpy()
            for field in ("before", "after", "label")
        )
        site = np.repeat(np.arange(len(replies)), [len(reply["label"]) for reply in replies])
        buffer = BytesIO()
        np.savez(buffer, site=site, before=before, after=after, label=label)
        return buffer.getvalue()

    @exchange("sample", before=FEATURES, after=FEATURES, label=PerSite(FEATURES.kind, ("rows",)))
    def sample(self, site: Site, inbox: Payload) -> Payload:
        """`label` is a class number or a value: true at a source, and predicted at a target."""
        network, labels = site.network, self.plan.labels
        index = site.sample(min(ROWS_A_SITE, max(1, ROWS_IN_ALL // len(self.plan.sites))))
        reply = {}
        for when in ("before", "after"):
            network.flat.load(inbox[when])
            reply[when] = site.apply(network.encode, index).float()
        # A time to an event never travels, so survival shows predictions at every site.
        if isinstance(site, Source) and site.name in self.plan.sources and site.y.ndim == 1:
            label = site.labels(index).cpu()
        else:
            outputs = site.apply(network, index)
            label = outputs.argmax(dim=1) if labels.classes else outputs[:, 0]
        value = label.float() if labels.classes else label.float() * labels.scale + labels.mean
        return reply | {"label": value}
