"""Programs that knock at the sockets of a test's own servers, as another user or host would."""

import json
import sys
from contextlib import suppress
from pathlib import Path

NOBODY = 65534
_VISIT = r"""
import json, os, socket, ssl, sys
user, key, addresses = json.loads(sys.argv[1])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
if key and key != "none":
    tls.load_cert_chain(key)
"".encode("idna")
os.setgroups([]), os.setgid(user), os.setuid(user)
for address in addresses:
    try:
        if isinstance(address, str):
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(address)
        else:
            connection = socket.create_connection(tuple(address), 30)
        connection = tls.wrap_socket(connection) if key else connection
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
        if connection.makefile("rb").read(4)[3:] == b"\4":
            print(json.dumps(address))
    except OSError:
        pass
"""


def servers_reached(shell, addresses, user=0, key=None, on=()):
    """Those at which gRPC answers. With the `key` "none", it speaks TLS without a certificate."""
    order = json.dumps([user, key and str(key), addresses])
    found = shell.run([*on, sys.executable, "-c", _VISIT, order]).out
    return [json.loads(line) for line in found.splitlines()]


def socket_files(processes):
    """Where these processes listen, as their own network namespaces tell it."""
    paths = set()
    for process in processes:
        inodes = set()
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                inodes.add(link.readlink().name.removeprefix("socket:").strip("[]"))
        rows = map(str.split, Path(f"/proc/{process.pid}/net/unix").read_text().splitlines())
        paths |= {row[7] for row in rows if len(row) == 8 and row[6] in inodes}
    return sorted(paths)
