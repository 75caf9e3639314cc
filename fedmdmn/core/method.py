"""The interface of a method, and the server as a method sees it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from torch import Tensor

from fedmdmn.core.exchange import Handler, Payload, handler_name
from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source
from fedmdmn.core.state import MODEL, Key
from fedmdmn.core.sums import Sums, Weights
from fedmdmn.core.traits import Traits
from fedmdmn.errors import Notice, UserError, listing
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.scenario import Settings, validate


class Server(Protocol):
    """What a method may do at the server."""

    state: dict[str, Tensor]
    """The method's own, and checkpointed. `state["model"]` is the network's values."""
    round: int
    """The present round, from 0."""
    stage: int
    """From 0 to `plan.rounds`. It is `round`, unless converging takes several rounds a stage."""
    progress: float
    """`stage / plan.rounds`."""
    present: tuple[str, ...]
    """The sites that take part in this round. No other is asked."""

    def __getitem__(self, key: Key) -> Tensor:
        """A value of the method's `state`, or of the framework's."""

    def __setitem__(self, key: Key, value: Tensor) -> None: ...

    def ask(
        self,
        handler: Handler,
        shared: Payload,
        each: Mapping[str, Payload] | None = None,
        sites: Iterable[str] | None = None,
    ) -> dict[str, Payload]:
        """One exchange: run `handler` at `sites` (default: those in `each`, or else all).

        Each gets `shared` and its own part of `each`. Replies are checked, and in site order.
        No field may be a `Total`.
        """

    def sum(
        self,
        handler: Handler,
        shared: Payload,
        each: Mapping[str, Payload] | None = None,
        sites: Iterable[str] | None = None,
        weights: Weights = None,
    ) -> Sums:
        """The same exchange, with each field summed over the sites that answer."""

    def log(self, **metrics: Any) -> None:
        """Add JSON values to this round's line of `metrics.jsonl`."""

    def record(self, **findings: Any) -> None:
        """Add JSON values to `result.json`, or replace them."""

    def warn(self, notice: Notice) -> None:
        """Add to the run's warnings, replacing any of the same site and kind."""


class Part:
    """Server code together with the site handlers that it calls.

    The server and each site build their own instance, so an attribute may hold constants and
    working space only. What changes belongs in `server.state` or `site.state`.
    """

    name: str
    unsummed: Collection[str] = ()
    """Fields that its handlers declare as totals, but of which this use needs each site's own."""
    scratch_space = "scratch"
    """Names its sites' scratch space. A part that runs beside the method needs its own."""

    def __init__(self, plan: Plan, network: Network) -> None:
        self.plan, self.network = plan, network
        self.sizes = {
            "model": len(network.flat.values),
            "features": network.features,
            "sites": len(plan.sites),
            "sources": len(plan.sources),
            "outputs": plan.labels.outputs,
        }

    def parts(self) -> Iterator["Part"]:
        """This part, and every part among its attributes."""
        yield self
        for value in vars(self).values():
            if isinstance(value, Part):
                yield from value.parts()


class Grouping(Part, ABC):
    """A part that can answer for several sites of one process at once."""

    @abstractmethod
    def groups(self, handler: Handler, sites: Sequence[str], round: int) -> list[list[str]]:
        """The sites for which `answer_group` is to take the place of `handler`."""

    @abstractmethod
    def answer_group(self, asked: Iterable[tuple[Site, Payload]]) -> list[Payload]:
        """Each site's reply to its inbox, to the bit. Taking a site seeds its generator."""


Options = TypeVar("Options", bound=Settings)


class Method(Part, Traits, ABC, Generic[Options]):
    """A way to train. Its options come from the scenario's `options.<name>`."""

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.options: Options = validate(  # type: ignore[assignment]
            self.Options, plan.scenario.options.get(self.name, {}), f"options.{self.name}"
        )

    def start(self, server: Server) -> None:
        """Set up `server.state` before the first round. Not called again on resuming."""

    @abstractmethod
    def round(self, server: Server) -> None:
        """Run one round, and leave the new model in `server.state["model"]`."""

    def finish(self, server: Server) -> None:
        """Run after the last round, before scoring."""

    def model(self, server: Server) -> Model:
        """What predicts, as things stand: by default the network, the same at every site."""
        return Model("network", self.network.flat.named(server[MODEL]))

    def for_validation(self, site: Source, model: Model) -> Payload:
        """At a source, what to replace so that the model has not seen its validation rows."""
        return {}

    def tables(self, server: Server) -> dict[str, list[list[object]]]:
        """CSV files for the run's folder, by name: a heading, then rows."""
        return {}


class Anchored(ABC):
    """A self-training method that trains an unadapted model on its way."""

    @abstractmethod
    def unadapted(self, server: Server) -> Model:
        """That model, which spares a forecast the training of another."""


def handlers(*roots: Part) -> dict[str, Handler]:
    """Every declared handler of some parts, by name. A site runs no other code on request."""
    found = (
        getattr(part, name)
        for root in roots
        for part in root.parts()
        for name in dir(type(part))
        if hasattr(getattr(type(part), name), "reply")
    )
    return {handler_name(handler): _with_known_sizes(handler) for handler in found}


def _with_known_sizes(handler: Any) -> Any:
    part = handler.__self__
    for field, carries in handler.reply.items():
        for size in carries.shape:
            if not (isinstance(size, int) or size == "rows" or size in part.sizes):
                raise UserError(
                    f'method: "{part.plan.scenario.method}" gives the size "{size}" to the field '
                    f"{field} of {handler.__name__}, and does not declare it. Set "
                    f'self.sizes["{size}"] in __init__, or use one of {listing(part.sizes)}.'
                )
    return handler
