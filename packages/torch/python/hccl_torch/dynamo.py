"""Keeps torch.compile out of the backend. DDP calls us from compiled code, and Dynamo fails on a process group."""

import inspect
from typing import TypeVar

from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

T = TypeVar("T", bound=type)


def never_compiled(cls: T) -> T:
    """As `torch.compiler.disable` on each method, which would take over a second to import Dynamo."""
    for method in filter(inspect.isfunction, vars(cls).values()):
        set_code_exec_strategy(method.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    return cls
