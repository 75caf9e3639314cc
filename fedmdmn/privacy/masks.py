"""Secure sums: each pair of neighbours shares a mask, which one adds and the other subtracts.

This is the pairwise masking of Bonawitz et al. (2017), without their recovery from a lost site: a
sum that lacks a reply is never opened, and is asked for again under new masks. Values travel as
integers, so the masks cancel exactly, and the total does not depend on them.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from fedmdmn.errors import RunError
from fedmdmn.values import Ints

FEWEST = 3
"""Of two contributors, each could subtract its own part and have the other's."""
REACH = 2
"""A site shares masks with this many on each side of it, in a ring of the contributors."""
_SINGLE_BITS, _FRACTION_BITS = 26, 52
"""Binary places of a float32, and of a float64, whose fraction has a second word to itself."""
_FRACTION = 2**_FRACTION_BITS - 1


class Offer(BaseModel, frozen=True, extra="forbid"):
    """What a site tells its peers, through the coordinator. Neither part is secret."""

    key: str = Field(pattern="^[0-9a-f]{64}$")
    salt: str = Field(pattern="^[0-9a-f]{32}$")


class Keyring:
    """One site's side of the sums. Its new salt makes its masks new, whatever its peers offer."""

    def __init__(self, name: str, secret: bytes | None = None) -> None:
        self.name = name
        self._secret = X25519PrivateKey.from_private_bytes(secret or new_secret())
        public = self._secret.public_key().public_bytes_raw()
        self.offer = Offer(key=public.hex(), salt=secrets.token_hex(16))
        self.peers: dict[str, Offer] = {}
        self.last = -1
        """The number of the last sum. Two values under one mask would give their difference."""
        self._streams: dict[Offer, CipherContext] = {}

    def mask(
        self, values: Mapping[str, NDArray[Any]], contributors: Sequence[str], number: int
    ) -> dict[str, Ints]:
        """This site's part of the sum `number`. A field's shape gains a first axis, of words."""
        if number <= self.last:
            raise RunError("it was asked to use a mask twice.")
        self.last = number
        words = {name: _encoded(name, values[name], len(contributors)) for name in sorted(values)}
        ends = list(accumulate((own.size for own in words.values()), initial=0))
        spans = dict(zip(words, map(slice, ends, ends[1:]), strict=True))
        nonce, zeros = bytes(4) + number.to_bytes(12, "little"), bytes(8 * ends[-1])
        net, mask = np.zeros(ends[-1], np.int64), np.empty(ends[-1], "<i8")
        fractions = [mask[spans[n]][own[0].size :] for n, own in words.items() if len(own) == 2]
        for peer in neighbours(self.name, contributors):
            (stream := self._stream(peer)).reset_nonce(nonce)
            stream.update_into(zeros, mask.data.cast("B"))
            for fraction in fractions:
                fraction &= _FRACTION
            (np.add if self.name < peer else np.subtract)(net, mask, out=net)
        return {n: _carried(own + net[spans[n]].reshape(own.shape)) for n, own in words.items()}

    def _stream(self, peer: str) -> CipherContext:
        """Under the key shared with `peer`. It needs a new nonce before each use."""
        offer = self.peers[peer]
        if offer not in self._streams:
            shared = self._secret.exchange(
                X25519PublicKey.from_public_bytes(bytes.fromhex(offer.key))
            )
            both = "".join(sorted(each.key + each.salt for each in (self.offer, offer)))
            key = HKDF(SHA256(), 32, salt=bytes.fromhex(both), info=b"fedmdmn masks").derive(shared)
            self._streams[offer] = Cipher(ChaCha20(key, bytes(16)), None).encryptor()
        return self._streams[offer]


def new_secret() -> bytes:
    return X25519PrivateKey.generate().private_bytes_raw()


def neighbours(site: str, contributors: Iterable[str]) -> set[str]:
    """Those with whom a site shares masks. Only all of them together could take its masks off."""
    ring = sorted(contributors)
    at = ring.index(site)
    return {ring[(at + step) % len(ring)] for step in range(-REACH, REACH + 1)} - {site}


def _encoded(name: str, values: NDArray[Any], contributors: int) -> Ints:
    """Fixed point, (words, ...), small enough that the contributors' total cannot wrap round."""
    scale = 2.0**_SINGLE_BITS if values.dtype == np.float32 else 1
    if not float(np.abs(values).max(initial=0)) * scale < 2.0**62 / contributors:
        raise RunError(
            f"its {name} is not finite, or too large for a secure sum. Lower "
            "train.learning_rate, or look for extreme values in its data."
        )
    if values.dtype != np.float64:
        return (values[None] if scale == 1 else np.rint(values[None] * scale)).astype(np.int64)
    whole = np.floor(values)
    return np.stack([whole, np.rint((values - whole) * 2.0**_FRACTION_BITS)]).astype(np.int64)


def _carried(words: Ints) -> Ints:
    """Move what a fraction's word holds beyond its places to the whole number's."""
    if len(words) == 2:
        words[:1] += words[1:] >> _FRACTION_BITS
        words[1:] &= _FRACTION
    return words


def total(parts: Iterable[Ints], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Add every contributor's masked words, and read them as a value of `dtype`."""
    words = _carried(reduce(np.add, parts).copy())
    if dtype == np.float64:
        return np.asarray(words[0] + words[1] / 2.0**_FRACTION_BITS)
    return np.asarray(words[0] / 2.0**_SINGLE_BITS if dtype == np.float32 else words[0], dtype)


def blocks(sources: Sequence[str]) -> list[tuple[str, ...]]:
    """The sources in lots of `FEWEST` or more. Totals over whole lots never differ by fewer."""
    count = max(len(sources) // FEWEST, 1)
    return [tuple(sources[first::count]) for first in range(count)]
