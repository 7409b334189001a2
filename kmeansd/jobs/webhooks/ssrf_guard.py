"""SSRF protection: a webhook's address must be public or in the operator's allowlist."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from kmeansd.errors import FieldError, WebhookRejectedError, quote
from kmeansd.schemas.specs import Spec
from kmeansd.settings import Settings

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
# Relays, tunnels and reserved networks that some releases of Python call global.
_NOT_PUBLIC = [
    *map(ip_network, ["192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20"])
]


def check_webhook(spec: Spec, tenant: str, settings: Settings) -> None:
    """Reject `spec`'s webhook if `tenant` has no secret or its URL is not allowed."""
    if spec.webhook is None:
        return
    if tenant not in settings.webhook_secret:
        raise _build_rejection_error(
            "This service has no secret to sign webhooks with. Set KMEANSD_WEBHOOK_SECRET."
        )
    url = parse_url(spec.webhook.url)
    # An allowlisted endpoint may not be running yet, and its name may not resolve until then.
    if url.host not in settings.webhook_allow:
        resolve_allowed_addresses(url, settings)


def parse_url(text: str) -> httpx.URL:
    """Parse `text` as an HTTP or HTTPS URL, or raise `WebhookRejectedError`."""
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 < _get_port(url) < 2**16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise _build_rejection_error("The webhook's 'url' should be like https://example.com/hook.")


def resolve_allowed_addresses(url: httpx.URL, settings: Settings) -> list[Address]:
    """Resolve `url` to its allowed addresses. Connect to these, to prevent DNS rebinding."""
    try:
        records = socket.getaddrinfo(url.raw_host.decode(), _get_port(url), type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        records = []
    addresses = [_unmap_ipv4(ip_address(entry[4][0])) for entry in records]
    networks = [ip_network(entry) for entry in settings.webhook_allow if "/" in entry]
    allowlisted = url.host in settings.webhook_allow
    allowed = [
        a for a in addresses if allowlisted or _is_public(a) or any(a in n for n in networks)
    ]
    if not allowed:
        # One message for both, so that callers cannot probe for the names of internal hosts.
        raise _build_rejection_error(
            f"The webhook's host {quote(url.host)} is unknown, or has no public address. Use a "
            "public one, or list it in KMEANSD_WEBHOOK_ALLOW."
        )
    return allowed


def _get_port(url: httpx.URL) -> int:
    return (443 if url.scheme == "https" else 80) if url.port is None else url.port


def _unmap_ipv4(address: Address) -> Address:
    return getattr(address, "ipv4_mapped", None) or address


def _is_public(address: Address) -> bool:
    routable = address.version == 4 or address in _GLOBAL_UNICAST
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return routable and address.is_global and not special


def _build_rejection_error(detail: str) -> WebhookRejectedError:
    return WebhookRejectedError(detail, [FieldError("/webhook/url", detail)])
