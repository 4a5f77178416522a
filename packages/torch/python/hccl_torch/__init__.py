"""The backend "hccl" of torch.distributed, on hccl-node. PyTorch finds it through an entry point."""

from importlib.util import find_spec

import torch.distributed as dist

from .errors import HcclError
from .group import BACKEND, create_group

__all__ = ["HcclError", "register"]


def register() -> None:
    """Registers the backend, unless Huawei's own is installed."""
    if find_spec("torch_npu") is None:
        dist.Backend.register_backend(BACKEND, create_group, extended_api=True, devices=["cpu"])
