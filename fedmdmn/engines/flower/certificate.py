"""The coordinator's TLS certificate. Sites trust that one alone, under whatever host name."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from fedmdmn.errors import UserError
from fedmdmn.files import secret_in
from fedmdmn.protocol.invitation import fingerprint

VALID = timedelta(days=3650)
"""Both before it is made and after, so that a wrong clock gets far enough to be named."""


def key_in(file: Path) -> ec.EllipticCurvePrivateKey:
    """Made at the first need, on the curve that Flower's own keys have."""

    def new() -> bytes:
        key = ec.generate_private_key(ec.SECP384R1())
        return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())

    try:
        key = serialization.load_pem_private_key(secret_in(file, new), None)
    except ValueError:
        raise UserError(f"{file}: this key is damaged. Put back a copy of it.") from None
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


@dataclass(frozen=True)
class Certificate:
    file: Path
    key: Path

    @classmethod
    def made_in(cls, folder: Path) -> "Certificate":
        """One that signs itself, and is kept from run to run."""
        own = cls(folder / "certificate.pem", folder / "key.pem")
        secret_in(own.file, lambda: _self_signed(key_in(own.key)))
        return own

    def for_serving(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.file, self.key, password=lambda: "")
        except OSError as error:
            raise UserError(
                f"{self.file} and {self.key} must be a certificate and its key, as PEM and with "
                f"no password ({error.strerror})."
            ) from None
        return context

    @property
    def pem(self) -> str:
        """Without the authorities that follow it in the file, which would vouch for others too."""
        own = x509.load_pem_x509_certificate(self.file.read_bytes())
        return own.public_bytes(Encoding.PEM).decode()


def _self_signed(key: ec.EllipticCurvePrivateKey) -> bytes:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedmdmn coordinator")])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - VALID, now + VALID
    ).add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    return builder.sign(key, hashes.SHA384()).public_bytes(Encoding.PEM)


def trusting_only(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(cadata=pem)
    except (ssl.SSLError, TypeError, ValueError):
        raise UserError("invitation: its certificate is damaged. Ask for the file again.") from None
    return context


def fingerprint_of(pem: str) -> str:
    """The first half of the SHA-256 fingerprint that browsers and openssl show."""
    return fingerprint(ssl.PEM_cert_to_DER_cert(pem))
