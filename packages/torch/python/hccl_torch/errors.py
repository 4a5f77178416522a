"""The error of a call that is refused or fails."""

from collections.abc import Sequence

import torch.distributed as dist


class HcclError(dist.DistBackendError):
    """`code` is HCCL's, such as HCCL_E_REMOTE, and `ranks` are the global ranks at fault."""

    def __init__(self, code: str, message: str, ranks: Sequence[int] = ()) -> None:
        super().__init__(code, message, ranks)
        self.code = code
        self.ranks = list(ranks)

    def __str__(self) -> str:
        return f"{self.code}: {self.args[1]}"
