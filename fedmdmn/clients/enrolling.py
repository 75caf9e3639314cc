"""The exchanges before training: who a site is, what it holds, and taking in a fit."""

from importlib.metadata import version

from fedmdmn.clients import site_data
from fedmdmn.clients.node import Node
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, record
from fedmdmn.plugins import require_same
from fedmdmn.protocol.replies import Description, Hello, Ready
from fedmdmn.scenario import Scenario
from fedmdmn.stamp import code_stamp

SUMS = "site-level sums"


@record(SUMS)
def hello(node: Node, inbox: Inbox) -> Hello:
    return Hello(site=str(node.config["site"]), version=version("fedmdmn"), code=code_stamp())


@record(SUMS)
def describe(node: Node, inbox: Inbox, scenario: str, lopsided: list[str]) -> Description:
    settings = Scenario.model_validate_json(scenario)
    reader, rows = node.rows(settings)
    return site_data.describe(reader, settings, node.name, rows, node.name in lopsided)


@record(SUMS)
def prepare(
    node: Node,
    inbox: Inbox,
    fit: int,
    plan: str,
    plugins: dict[str, tuple[str, str]],
    beside: list[int],
) -> Ready:
    """Preprocess the rows for a fit, and drop every fit that is not to stay `beside` it."""
    require_same(plugins)
    node.fits = {number: held for number, held in node.fits.items() if number in beside}
    held = node.fits[fit] = SiteFit(node, plan)
    return Ready(device=held.site.network.device.type, warnings=held.answers.warnings)  # type: ignore[arg-type]
