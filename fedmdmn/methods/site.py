"""What a plug-in method's handlers use at a site. Every name here is public."""

from fedmdmn.core.site import Site, Source, label_loss

__all__ = ["Site", "Source", "label_loss"]
