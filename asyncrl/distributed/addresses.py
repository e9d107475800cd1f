"""Host names and ports: what a task finds out about them without TensorFlow."""

import ipaddress
import socket

import psutil

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


def split(address: str) -> tuple[str, int]:
    """The host, without an IPv6 address's brackets, and the port."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def parse_ip(text: str) -> IpAddress:
    """Without a scope, and as IPv4 if it is an IPv4-mapped address."""
    address = ipaddress.ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def resolve(host: str) -> list[IpAddress]:
    """Empty if the name is unknown."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [parse_ip(str(entry[4][0])) for entry in found]


def is_here(address: IpAddress) -> bool:
    """Whether an interface of this host has the address."""
    entries = (entry for held in psutil.net_if_addrs().values() for entry in held)
    own = (x.address for x in entries if x.family in (socket.AF_INET, socket.AF_INET6))
    return address.is_loopback or address in map(parse_ip, own)


def bind(host: str, port: int) -> socket.socket:
    """A TCP socket on one of this host's addresses, or with "" on all of them.

    Until it listens, it only keeps the kernel from handing the port to another program.
    """
    is_ipv6 = ":" in host if host else socket.has_dualstack_ipv6()
    bound = socket.socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    try:
        if is_ipv6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((host, port))
    except OSError:
        bound.close()
        raise
    return bound
