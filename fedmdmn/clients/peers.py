"""A real site's key for secure sums, and the keys by which it knows its peers, on its own disk."""

import json
from collections.abc import Mapping
from pathlib import Path

from fedmdmn.errors import Refusal
from fedmdmn.files import secret_in, write_secret
from fedmdmn.names import fold
from fedmdmn.privacy.masks import Keyring, Offer, new_secret
from fedmdmn.protocol.invitation import fingerprint

SECRET, PEERS = "mask-key", "peers.json"


def keyring_in(folder: Path, site: str) -> Keyring:
    return Keyring(site, secret_in(folder / SECRET, new_secret))


def pin(folder: Path, ring: Keyring, offers: Mapping[str, Offer], listed: Mapping[str, str]) -> str:
    """Keep each new peer's key, and refuse a known peer with another, as SSH does with hosts.

    If the site has `listed` any peers, it takes no others. Returns a fingerprint of all the keys,
    which is the same at every site unless the coordinator has told them different things.
    """
    file, offered = folder / PEERS, {fold(site): offer.key for site, offer in offers.items()}
    known = json.loads(file.read_bytes()) if file.exists() and not listed else dict(listed)
    known[fold(ring.name)] = ring.offer.key
    for site, offer in offers.items():
        if listed and fold(site) not in known:
            raise Refusal(f'"{site}" is not among the peers in its settings.')
        if known.setdefault(fold(site), offer.key) != offer.key:
            place = "peers, in its settings" if listed else f"{PEERS}, in its state folder"
            raise Refusal(
                f'it knows "{site}" by another key for secure sums. If "{site}" confirms that '
                f"its key is now {offer.key}, the site puts that in {place}."
            )
    write_secret(file, json.dumps(known, indent=1, ensure_ascii=False))
    return fingerprint(json.dumps(offered, sort_keys=True).encode())
