"""Seeds hashed from their context, so that no random state needs saving or sharing."""

from hashlib import blake2b

import numpy as np


def seed_of(*context: object) -> int:
    """A 63-bit seed that depends on the text of each part of `context` and nothing else."""
    digest = blake2b("\0".join(map(str, context)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def thinned(count: int, most: int = 2048) -> np.ndarray:
    """The positions of up to `most` of `count` rows, always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
