"""Keeps requests off private networks, since outside text chooses the addresses of pages."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult

from cruxd.state.records.errors import PageRefused

_IPV6_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    try:
        ip = ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, IPv6Address):
        # Several kinds of IPv6 address deliver to an IPv4 address held inside them.
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in _IPV6_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast


class GuardedResolver(ThreadedResolver):
    """The addresses that are checked are the ones connected to, so a name cannot change between.

    `private_hosts` holds the names, addresses and networks that may be reached all the same.
    """

    def __init__(self, private_hosts: Sequence[str]) -> None:
        super().__init__()
        self._private_hosts = [host.lower() for host in private_hosts]

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if host not in self._private_hosts:
            for result in found:
                self._check(result["host"])
        return found

    def check_literal(self, host: str) -> None:
        """aiohttp connects to whatever looks like an IP address without asking its resolver."""
        if ":" in host or host.replace(".", "").isdigit():
            self._check(host)

    def _check(self, address: str) -> None:
        for listed in self._private_hosts:
            with suppress(ValueError):
                if ip_address(address) in ip_network(listed):
                    return
        if not is_public(address):
            raise PageRefused(f"{address} is not a public address, nor in pages.private_hosts")
