"""How a real site joins: the file that the coordinator gives it, and what it then asks."""

from hashlib import sha256
from pathlib import Path
from textwrap import wrap
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, ValidationError

from fedmdmn.errors import UserError
from fedmdmn.scenario import Scenario

PORT = 8443
JOIN = "/v1/fleet/join"
SPENT_HEADER = "fedmdmn-spent"
"""With each request, how many noised answers the site's record of its budget holds."""


def with_port(address: str) -> str:
    """`HOST:PORT`, from that or from `HOST`."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address and not {"@", " "} & set(address):
            return address if parts.port else f"{address.removesuffix(':')}:{PORT}"
    except ValueError as error:
        raise ValueError(f'"{address}" is not HOST or HOST:PORT ({error}).') from None
    raise ValueError(f'"{address}" is not HOST or HOST:PORT.')


Address = Annotated[str, AfterValidator(with_port)]


def fingerprint(content: bytes) -> str:
    """128 bits of a key or a certificate, to be read out on the telephone."""
    return "-".join(wrap(sha256(content).hexdigest()[:32], 4))


class Invitation(BaseModel, frozen=True):
    site: str
    address: Address
    secret: str
    """It admits the first key that comes with it, and no other."""
    certificate: str
    """The coordinator's, as PEM. The site trusts this one alone."""
    scenario: Scenario

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls.model_validate_json(file.read_bytes())
        except OSError as error:
            raise UserError(f"invitation: {file}: {error.strerror}.") from None
        except ValidationError:
            raise UserError(
                f"invitation: {file} is no invitation of this fedmdmn. Ask the coordinator to "
                "send it again, and see that you both have the same release."
            ) from None


class Joining(BaseModel, allow_inf_nan=False):
    """A site sends this each time that it connects."""

    site: str
    secret: str
    key: str
    """Its public key, as PEM, by which Flower then authenticates each of its requests."""
    clock: float
    version: str = Field(pattern=r"^[\w.+!-]{1,40}$")
    code: str
    spent: NonNegativeInt


class Joined(BaseModel):
    node: int
