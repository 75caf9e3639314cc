"""The kinds of thing that a run may send, from its handlers' declarations. It needs no rows."""

import inspect
from collections.abc import Iterator
from typing import Any

from fedmdmn.clients.node import framework
from fedmdmn.core.method import Part
from fedmdmn.diagnostics.embedding import Embedding
from fedmdmn.diagnostics.survey import Survey
from fedmdmn.forecast.auto import BLEND, Auto
from fedmdmn.methods import PRIVATE, UNADAPTED, method_class
from fedmdmn.plugins import lookup
from fedmdmn.scenario import Scenario

_OF_AUTO = ("linear", BLEND, "mdmn")


def kinds_sent(scenario: Scenario) -> list[str]:
    """A run sends no others, but may not send all of these."""
    if scenario.privacy.epsilon:
        handlers = list(_handlers([lookup(name, PRIVATE, "method", "") for name in PRIVATE]))
    else:
        names = [scenario.method, UNADAPTED]
        if scenario.method == Auto.name:
            names += [*_OF_AUTO, *(scenario.options.get(Auto.name, {}).get("candidates") or ())]
        parts = [*map(method_class, names), Survey, *[Embedding] * scenario.embedding]
        handlers = [*framework().values(), *_handlers(parts)]
    fields = (field for handler in handlers for field in handler.reply.values())
    return sorted({each.kind for each in fields if scenario.allow or "rows" not in each.shape})


def _handlers(classes: list[type]) -> Iterator[Any]:
    """Of these classes, and of every part that their modules name, and so on."""
    for found in classes:  # the list grows
        yield from (value for _, value in inspect.getmembers(found) if hasattr(value, "reply"))
        for base in found.__mro__:
            for _, named in inspect.getmembers(inspect.getmodule(base), inspect.isclass):
                if Part in inspect.getmro(named) and named not in classes:
                    classes.append(named)
