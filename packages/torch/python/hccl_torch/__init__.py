"""The backend "hccl" of torch.distributed, on hccl-node.

Importing PyTorch calls `register`, through an entry point. So nothing here may import PyTorch before that is defined.
"""

import os
from importlib.util import find_spec
from typing import Any

BACKEND = "hccl"


def register() -> None:
    """Registers the backend, unless Huawei's own is installed."""
    import torch.distributed as dist

    if dist.is_available() and find_spec("torch_npu") is None:
        dist.Backend.register_backend(BACKEND, _create_group, extended_api=True, devices=["cpu"])
    if dist.is_available() and os.environ.get("HCCL_KEEP_STORE"):
        from .store import take_over

        take_over()


def _create_group(options: Any, backend_options: object) -> Any:
    from .group import create_group

    return create_group(options, backend_options)
