cat > median.py <<'END'
from fedmdmn.methods.base import UPDATE, Method, exchange, stacked
from fedmdmn.methods.site import label_loss


class Median(Method):
    name = "median"
    adapts = False

    def round(self, server):
        model = server.state["model"]
        replies = server.ask(self.train, {"model": model}, sites=self.plan.sources)
        server.state["model"] = model + stacked(replies, "update").median(dim=0).values

    @exchange(update=UPDATE)
    def train(self, site, inbox):
        site.network.flat.load(inbox["model"])

        def loss():
            x, y = site.labelled_batch()
            return label_loss(site.network(x), y)

        site.descend(loss)
        return {"update": site.network.flat.copy() - inbox["model"]}
END
fedmdmn run hospitals --engine local --set rounds=3 --set method=median:Median --out median-run
