"""The model of `auto`: a network and small linear heads, whose probabilities are averaged."""
