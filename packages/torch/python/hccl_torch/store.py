"""Under `hccl run`, keeps the store of `init_process_group` on loopback, and alive from one process group to the next.

PyTorch would have rank 0 listen on all interfaces, whatever its address is. It would also close the store with the
group, while the other ranks may already be using it for the next.
"""

import importlib
import os
import socket
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}

_servers: dict[int, dist.TCPStore] = {}


def _serve(host: str, port: int) -> dist.TCPStore:
    """PyTorch's own store at that port then shares this server."""
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    return dist.TCPStore(
        host, port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
    )


def _serve_everywhere(host: str, port: int) -> dist.TCPStore:
    return dist.TCPStore(host, port, is_master=True, wait_for_workers=False, multi_tenant=True)


def take_over() -> None:
    # The package has a function of the module's name, which hides it.
    module: Any = importlib.import_module("torch.distributed.rendezvous")
    create: Callable[..., dist.Store] = module._create_c10d_store

    def create_store(host: str, port: int, rank: int, world_size: int, *rest: Any, **options: Any) -> dist.Store:
        address = _LOOPBACK.get(host)
        if rank == 0 and port not in _servers and port > 0:
            _servers[port] = _serve(address, port) if address else _serve_everywhere(host, port)
        store = create(address or host, port, rank, world_size, *rest, **options)
        # Backends reuse their keys, and must not find the values of an earlier group. A process may sit some groups
        # out, but every world of one size has each rank once.
        number = store.add(f"hccl/worlds of {world_size}/{rank}", 1)
        is_first = number == 1 and str(world_size) == os.environ.get("WORLD_SIZE")
        return store if is_first else dist.PrefixStore(f"world {number} of {world_size}", store)

    module._create_c10d_store = create_store
