"""What a plug-in method's handlers use at a site. Every name here is public."""

from fedmdmn.core.plan import Plan
from fedmdmn.core.site import Site, Source, label_loss
from fedmdmn.data.augment import augment
from fedmdmn.data.features import Features, Index
from fedmdmn.models.flat import Flat
from fedmdmn.models.network import Network, in_chunks

__all__ = [
    "Features",
    "Flat",
    "Index",
    "Network",
    "Plan",
    "Site",
    "Source",
    "augment",
    "in_chunks",
    "label_loss",
]
