"""Internal-external cross-validation: each site is left out in turn, and the scores are pooled."""
