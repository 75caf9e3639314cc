"""Who may be which site, kept on the coordinator's disk from run to run."""

import re
import secrets
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from threading import Lock
from urllib.parse import quote

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from fedmdmn.engines.flower.private import CLOCK_TOLERANCE
from fedmdmn.errors import UserError, suggestion
from fedmdmn.files import write_secret
from fedmdmn.names import fold
from fedmdmn.protocol.invitation import Invitation, Joining
from fedmdmn.scenario import Scenario
from fedmdmn.stamp import other_release


class _Member(BaseModel):
    secret: str = Field(default_factory=lambda: secrets.token_urlsafe(32))
    key: str | None = None
    spent: int = 0
    """The most noised answers that its record of its budget is known to have held."""


_MEMBERS = TypeAdapter(dict[str, _Member])


class TurnedAway(Exception):
    """Its text is for both ends. Unless it is `final`, the site keeps asking."""

    def __init__(self, why: str, final: bool = True) -> None:
        super().__init__(why)
        self.final = final


class Roster:
    def __init__(self, folder: Path, sites: Sequence[str], anew: Collection[str] = ()) -> None:
        """The sites in `anew` lose their keys, and get new invitations."""
        self._file, self._lock = folder / "members.json", Lock()
        self.invitations = folder / "invitations"
        self._sites = {fold(site): site for site in sites}
        try:
            kept = _MEMBERS.validate_json(self._file.read_bytes() if self._file.exists() else "{}")
        except ValidationError:
            raise UserError(f"{self._file}: this file is damaged. Put back a copy.") from None
        for site in anew:
            if fold(site) not in self._sites:
                mend = suggestion(site, sites, "Sites")
                raise UserError(f'--invite: no site named "{site}". {mend}')
            kept.pop(fold(site), None)
        self._members = {name: _Member() for name in self._sites} | kept
        self._save()

    def _save(self) -> None:
        write_secret(self._file, _MEMBERS.dump_json(self._members, indent=1))

    def invite(self, address: str, certificate: str, scenario: Scenario) -> dict[str, Path]:
        """Write every site's invitation, and return those that are yet to be used."""
        unused: dict[str, Path] = {}
        for name, site in self._sites.items():
            member = self._members[name]
            invitation = Invitation(
                site=site,
                address=address,
                secret=member.secret,
                certificate=certificate,
                scenario=scenario,
            )
            stem = re.sub(r"[^\w -]", lambda sign: quote(sign[0], safe=""), site)
            file = self.invitations / f"{stem}.json"
            write_secret(file, invitation.model_dump_json(indent=1, exclude_defaults=True))
            unused |= {} if member.key else {site: file}
        return unused

    def admit(self, joining: Joining) -> str:
        """The site whose key this is, from now on. Raises `TurnedAway`."""
        with self._lock:
            name = fold(joining.site)
            member = self._members.get(name)
            if not (member and secrets.compare_digest(*_bytes(member.secret, joining.secret))):
                raise TurnedAway("An invitation is refused: it is not one that is valid here.")
            if name not in self._sites:
                raise TurnedAway(f'"{name}" is not in the present run.', final=False)
            site = self._sites[name]
            self._require_fit(site, member, joining)
            if not member.key:
                member.key = joining.key
                self._save()
        return site

    def _require_fit(self, site: str, member: _Member, joining: Joining) -> None:
        anew = f"the coordinator starts once with --invite {site}, and sends the new invitation"
        if member.key and member.key != joining.key:
            raise TurnedAway(
                f'The invitation of "{site}" has been used, with another key. If the site has '
                f"lost its state folder, or someone else used the invitation, {anew}."
            )
        if not member.key and any(each.key == joining.key for each in self._members.values()):
            raise TurnedAway(
                f'"{site}" came with the key of another site. Each needs its own state.'
            )
        if joining.spent < member.spent:
            raise TurnedAway(
                f'The state of "{site}" has been rolled back: its record of its privacy budget '
                f"holds {joining.spent} answers, and it has given {member.spent}. Put back its "
                f"latest state folder. To go on without, and spend that budget again, {anew}."
            )
        if difference := other_release(joining.version, joining.code):
            raise TurnedAway(f'"{site}" {difference}')
        # It took time to get here, so a clock seems slower than it is, and never faster.
        ahead = joining.clock - time.time()
        if not -CLOCK_TOLERANCE[1] < ahead < CLOCK_TOLERANCE[0]:
            off = f"{abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'}"
            raise TurnedAway(
                f'The clock at "{site}" is {off} the coordinator\'s. Set whichever is wrong.',
                final=False,
            )

    def note_spent(self, site: str, spent: int) -> None:
        with self._lock:
            if spent > (member := self._members[fold(site)]).spent:
                member.spent = spent
                self._save()


def _bytes(*texts: str) -> list[bytes]:
    return [text.encode(errors="replace") for text in texts]
