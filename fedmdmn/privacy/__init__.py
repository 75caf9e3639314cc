"""What may leave a site, as pure functions."""
