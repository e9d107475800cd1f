"""The key that the tasks of a user's cluster share, and mutual TLS with it.

The key file holds a private key and its self-signed certificate. Each side presents that
certificate and trusts no other, so only a holder of the same file gets through the handshake.
"""

import os
import shlex
import ssl
import stat
import tempfile
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from asyncrl.errors import InputError

KEY_VARIABLE = "ASYNCRL_CLUSTER_KEY"
_ADVICE = (
    "Every task needs the same key. Copy {path} from the master's machine to the same place on "
    f"the others, with mode 0600, or name a shared file with --cluster-key or {KEY_VARIABLE}."
)


def find_key(named: Path | None) -> Path:
    """The key file, which is made on first use and is known to work."""
    configuration = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    given = named or os.environ.get(KEY_VARIABLE) or configuration / "asyncrl/cluster.key"
    path = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111  (There may be no home.)
    try:
        if not path.exists():
            _make_key(path)
        context(path, is_server=False)
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            command = shlex.join(["chmod", "600", str(path)])
            raise InputError(f"other users can read the cluster key. Run: {command}")
    except OSError as error:
        why = "it holds no key" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot use the cluster key {path}: {why}. {advice(path)}") from None
    return path


def advice(path: Path) -> str:
    return _ADVICE.format(path=path)


@cache
def context(key_file: Path, is_server: bool) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_REQUIRED
    tls.load_cert_chain(key_file, password=b"")  # Or OpenSSL would prompt for one.
    tls.load_verify_locations(key_file)
    return tls


def _make_key(path: Path) -> None:
    """Of several tasks that start together, the first one's key stays."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(_new_key())
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def _new_key() -> bytes:
    # Only now, because every other command can do without this import.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    serial = x509.random_serial_number()
    name = x509.Name.from_rfc4514_string(f"CN=asyncrl {serial:x}")
    always = (datetime(1970, 1, 2), datetime(9999, 12, 31))  # No two clocks need to agree.
    builder = x509.CertificateBuilder(name, name, key.public_key(), serial, *always)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + builder.sign(key, hashes.SHA256()).public_bytes(pem)
