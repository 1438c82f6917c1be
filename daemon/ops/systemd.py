"""Tells systemd how the daemon is doing (sd_notify). Without systemd, it does nothing."""

import os
import socket

import structlog

log = structlog.get_logger()

_SEND_SECONDS = 1  # systemd's queue can be full for a moment


def notify(**fields: object) -> None:
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")):
        return
    # A line break in a value would start a field of its own.
    lines = (f"{name}={' '.join(str(value).split())}\n" for name, value in fields.items())
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(_SEND_SECONDS)
            abstract = address.startswith("@")
            sender.sendto("".join(lines).encode(), f"\0{address[1:]}" if abstract else address)
    except OSError as error:
        log.warning("systemd_unreachable", error=str(error))


def watchdog_seconds() -> float | None:
    """How long systemd waits for a sign of life from this process, if it does."""
    microseconds, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if microseconds.isdecimal() and os.environ.get("WATCHDOG_PID", own) == own:
        return int(microseconds) / 1e6 or None
    return None
