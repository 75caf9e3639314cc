"""What a plug-in method is written against. Every name here is public."""

from fedmdmn.core.exchange import (
    CLASS_COUNTS,
    LOSS,
    UPDATE,
    Carries,
    Payload,
    PerSite,
    Total,
    exchange,
)
from fedmdmn.core.method import Method, Part, Server
from fedmdmn.core.state import DISTANCES
from fedmdmn.core.sums import Sums, stacked, weighted_sum
from fedmdmn.errors import Notice

__all__ = [
    "CLASS_COUNTS",
    "DISTANCES",
    "LOSS",
    "UPDATE",
    "Carries",
    "Method",
    "Notice",
    "Part",
    "Payload",
    "PerSite",
    "Server",
    "Sums",
    "Total",
    "exchange",
    "stacked",
    "weighted_sum",
]
