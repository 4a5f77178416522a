"""Finds a new job's root by way of PyTorch's store.

A store may outlive a group, and a restart by torchrun too, so any key may be left from an earlier attempt. The
first rank therefore numbers each attempt, and a rank trusts only a root that repeats a random number of its own.
"""

import contextlib
import ipaddress
import json
import math
import os
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch.distributed as dist

from .errors import HcclError
from .sidecar import sidecar

_ATTEMPTS = "hccl/attempts"
_FIRST_PAUSE_S = 0.001
_LONGEST_PAUSE_S = 0.05


def find_root(store: dist.Store, info: dict[str, Any], timeout_ms: float | None) -> Any:
    deadline = time.monotonic() + (timeout_ms / 1000 if timeout_ms else math.inf)
    return (_publish_root if info["rank"] == 0 else _await_root)(store, info, deadline)


def _publish_root(store: dist.Store, info: dict[str, Any], deadline: float) -> Any:
    attempt = store.add(_ATTEMPTS, 1)
    keys = {rank: f"hccl/member/{attempt}/{i}" for i, rank in enumerate(info["ranks"]) if i > 0}
    for _ in _polls(deadline):
        if not keys or store.check(list(keys.values())):
            break
    absent = [rank for rank, key in keys.items() if not store.check([key])]
    if absent:
        raise _timed_out(absent)
    members = [json.loads(store.get(key)) for key in keys.values()]
    is_one_machine = all(member["machine"] == _machine() for member in members)
    root = sidecar().ask(type="openRoot", host=_own_host(store, is_one_machine))
    store.set(f"hccl/root/{attempt}", json.dumps({**root, "nonces": [member["nonce"] for member in members]}))
    return root


def _await_root(store: dist.Store, info: dict[str, Any], deadline: float) -> Any:
    nonce = uuid.uuid4().hex
    answered = 0
    for _ in _polls(deadline):
        attempt = store.add(_ATTEMPTS, 0)
        if attempt != answered:
            store.set(f"hccl/member/{attempt}/{info['rank']}", json.dumps({"nonce": nonce, "machine": _machine()}))
            answered = attempt
        key = f"hccl/root/{attempt}"
        root = json.loads(store.get(key)) if store.check([key]) else {}
        if nonce in root.pop("nonces", []):
            return root
    came = [i == 0 or store.check([f"hccl/member/{answered}/{i}"]) for i in range(len(info["ranks"]))]
    absent = [rank for rank, has_come in zip(info["ranks"], came, strict=True) if not has_come]
    raise _timed_out(absent if answered and absent else info["ranks"][:1])


def _polls(deadline: float) -> Iterator[None]:
    pause = _FIRST_PAUSE_S
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_PAUSE_S)
        yield


def _timed_out(absent: list[int]) -> HcclError:
    who = f"rank {absent[0]} has" if len(absent) == 1 else f"ranks {', '.join(map(str, absent))} have"
    return HcclError(
        "HCCL_E_TIMEOUT", f"init timed out (the group's timeout, or HCCL_CONNECT_TIMEOUT): {who} not joined", absent
    )


def _machine() -> str:
    """The same for processes that share a loopback interface. Containers may share a kernel or a name, and not that."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/net")
    return socket.gethostname()


def _own_host(store: dist.Store, is_one_machine: bool) -> str:
    """An address at which the others can reach this rank. They all reach the store."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if not isinstance(store, dist.TCPStore):
        return "127.0.0.1" if is_one_machine else socket.gethostname()
    if is_one_machine:
        return store.host if _is_loopback(store.host) else "127.0.0.1"
    family, _, _, _, address = socket.getaddrinfo(store.host, store.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        # This picks the route, and sends nothing.
        probe.connect(address)
        own: str = probe.getsockname()[0]
    # On the store's own machine its name may resolve to loopback, though the others reach it by that name.
    return store.host if own == address[0] or _is_loopback(own) else own


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return False
