"""A real site's key for secure sums, and the keys by which it knows its peers, on its own disk."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from fedmdmn.errors import Refusal
from fedmdmn.files import write_atomically
from fedmdmn.names import fold
from fedmdmn.privacy.masks import Offer, new_secret

SECRET, PEERS = "mask-key", "peers.json"


def secret_in(folder: Path) -> bytes:
    """Made at the first need, for its owner's eyes only."""
    if not (file := folder / SECRET).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as new:
            new.write(new_secret())
    return file.read_bytes()


def pin(folder: Path, offers: Mapping[str, Offer]) -> None:
    """Keep each new peer's key, and refuse a known peer with another, as SSH does with hosts."""
    file = folder / PEERS
    stored = json.loads(file.read_bytes()) if file.exists() else {}
    known = {fold(site): key for site, key in stored.items()}
    for site, offer in offers.items():
        if known.setdefault(fold(site), offer.key) != offer.key:
            raise Refusal(
                f'it knows "{site}" by another key for secure sums. If "{site}" confirms that '
                f"its key is now {offer.key}, put that in {PEERS}, in this site's out folder."
            )
    write_atomically(file, json.dumps(known, indent=1, ensure_ascii=False))
