"""The methods of a run that has a `privacy.epsilon`, and all else that such a run may ask."""
