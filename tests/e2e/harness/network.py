"""Two network namespaces of the test's own, joined by a veth pair: one for the servers and the test, one for Weir."""

import contextlib
import ctypes
import os
from pathlib import Path

from harness.tools import run
from harness.waiting import free_port

CLONE_NEWNET = 0x40000000
SERVERS, FIRST, SECOND, CONTROLLER = (f"10.77.0.{number}" for number in range(1, 5))
SUBNET = "10.77.0.0/24"
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _current():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _enter(namespace):
    _check(_libc.setns(namespace, CLONE_NEWNET))


def _new():
    _check(_libc.unshare(CLONE_NEWNET))
    run("ip", "link", "set", "lo", "up")
    return _current()


def _set_up(device, *addresses):
    for address in addresses:
        run("ip", "address", "add", f"{address}/24", "dev", device)
    for setting in ("route_localnet", "rp_filter"):
        Path(f"/proc/sys/net/ipv4/conf/{device}/{setting}").write_text("1")
    run("ip", "link", "set", device, "up")


class Network:
    """Within the `with`, this thread and all that it starts are on the servers' side. It needs root.

    Weir's side has no 127.0.0.1 of its own, and routes that address to the servers'. So their URLs work as they are.
    """

    def __enter__(self):
        self.outside = _current()
        self.weirs, self.servers = _new(), _new()
        run("ip", "link", "add", "servers", "type", "veth", "peer", "weir", "netns", f"/proc/{os.getpid()}/fd/{self.weirs}")
        _set_up("servers", SERVERS)
        with self._weirs_side():
            run("ip", "address", "flush", "lo")
            _set_up("weir", FIRST, SECOND, CONTROLLER)
        self._call_from(FIRST)
        return self

    def __exit__(self, *_):
        _enter(self.outside)
        for namespace in (self.outside, self.weirs, self.servers):
            os.close(namespace)

    @contextlib.contextmanager
    def _weirs_side(self):
        _enter(self.weirs)
        try:
            yield
        finally:
            _enter(self.servers)

    def _call_from(self, address):
        with self._weirs_side():
            run("ip", "route", "replace", "127.0.0.1", "via", SERVERS, "src", address)

    def start(self, controller):
        controller.url = f"http://{CONTROLLER}:{free_port()}"
        with self._weirs_side():
            return controller.start()

    def forget_connections(self):
        """Every packet of Weir's present connections is dropped from now on, both ways. New connections work."""
        self._call_from(SECOND)
        run("ip", "route", "add", "blackhole", FIRST)
