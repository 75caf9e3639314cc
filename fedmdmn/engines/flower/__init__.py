"""A real federation, on Flower's Fleet API: the coordinator's end, and a site's."""
