"""One file a method: what the server does, and what a site does. Plain tensors, no Flower."""

from typing import TYPE_CHECKING, Any

from fedmdmn.core.traits import Traits
from fedmdmn.errors import UserError
from fedmdmn.plugins import lookup

if TYPE_CHECKING:
    from fedmdmn.core.method import Method
    from fedmdmn.core.plan import Plan
    from fedmdmn.models.network import Network

METHODS = {
    "auto": "fedmdmn.forecast.auto:Auto",
    "blend": "fedmdmn.methods.blend:Blended",
    "mdmn": "fedmdmn.methods.mdmn:Mdmn",
    "mdmn-plus": "fedmdmn.methods.mdmn_plus:MdmnPlus",
    "mdmn-pooled": "fedmdmn.methods.references.mdmn_pooled:MdmnPooled",
    "fedavg": "fedmdmn.methods.fedavg:FedAvg",
    "linear": "fedmdmn.methods.linear:Linear",
    "shot": "fedmdmn.methods.shot:Shot",
    "dualadapt": "fedmdmn.methods.dualadapt:DualAdapt",
    "fedgkt": "fedmdmn.methods.fedgkt:FedGkt",
    "dann": "fedmdmn.methods.baselines.dann:Dann",
    "mdan": "fedmdmn.methods.baselines.mdan:Mdan",
    "dan": "fedmdmn.methods.baselines.dan:Dan",
    "adda": "fedmdmn.methods.baselines.adda:Adda",
    "sa": "fedmdmn.methods.baselines.sa:Sa",
    "tca": "fedmdmn.methods.baselines.tca:Tca",
    "itl": "fedmdmn.methods.baselines.itl:Itl",
    "fada": "fedmdmn.methods.baselines.fada:Fada",
    "fact": "fedmdmn.methods.baselines.fact:Fact",
    "kd3a": "fedmdmn.methods.baselines.kd3a:Kd3a",
    "oracle": "fedmdmn.methods.references.oracle:Oracle",
}
PRIVATE = {
    "linear": "fedmdmn.methods.private.linear:PrivateLinear",
    "fedavg": "fedmdmn.methods.private.fedavg:PrivateFedAvg",
}
"""What stands for a method under `privacy.epsilon`."""
_UNTRAINED = {"equation": "fedmdmn.methods.equation:Equation"}
"""What a scenario may name as its method, though it is no way to train."""
UNADAPTED = "fedavg"
"""The method that trains the same network with no target."""


def method_class(name: str, key: str = "method") -> type[Traits]:
    """A built-in method by name, or a user's by import path."""
    found = lookup(name, METHODS | _UNTRAINED, key, "Methods")
    if not (isinstance(found, type) and issubclass(found, Traits)):
        raise UserError(f'{key}: "{name}" is not a subclass of fedmdmn.methods.base.Method.')
    return found


def method_for(plan: "Plan", network: "Network") -> "Method[Any]":
    """The plan's method, built. `auto` has none to build: it makes fits of other methods."""
    from fedmdmn.core.method import Method

    found: type[Traits]
    if plan.scenario.privacy.epsilon:
        found = lookup(plan.scenario.method, PRIVATE, "method", "Under privacy.epsilon")
    else:
        found = method_class(plan.scenario.method)
    assert issubclass(found, Method)
    return found(plan, network)
