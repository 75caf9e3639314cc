"""The exchanges before training: what a site holds, meeting its peers, and taking in a fit."""

from fedmdmn.clients.describing import described, leaving
from fedmdmn.clients.node import Node
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, record
from fedmdmn.errors import Notice
from fedmdmn.plugins import require_same
from fedmdmn.privacy.masks import Offer
from fedmdmn.protocol.replies import Description, Ready, Reply
from fedmdmn.scenario import Scenario

SUMS, KEYS = "site-level sums", "public keys"


@record(KEYS)
def offer(node: Node, inbox: Inbox) -> Offer:
    """Begin afresh with secure sums."""
    node.keyring = node.new_keyring()
    return node.keyring.offer


@record(KEYS)
def meet(node: Node, inbox: Inbox, peers: dict[str, Offer]) -> Reply:
    node.trust(peers)
    return Reply()


@record(SUMS)
def describe(node: Node, inbox: Inbox, scenario: str, lopsided: list[str]) -> Description:
    settings = Scenario.model_validate_json(scenario)
    reader, rows = node.rows(settings)
    return leaving(described(reader, settings, node.name, rows, node.name in lopsided), node.log)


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
    told = [Notice(node.name, *each) for each in held.answers.warnings.items()]
    told = node.log.keep_home(told) if held.answers.rows.least > 1 else told
    warnings = {each.kind: each.message for each in told}
    return Ready.model_validate({"device": held.site.network.device.type, "warnings": warnings})
