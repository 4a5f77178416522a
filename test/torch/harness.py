"""Runs the functions named test_* of a script on every rank, in one order."""

import contextlib
import re

import torch
import torch.distributed as dist


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@contextlib.contextmanager
def raises(pattern):
    try:
        yield
    except RuntimeError as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"nothing was raised, and {pattern!r} was expected")


def run_tests(names):
    dist.init_process_group("hccl")
    for name, test in list(names.items()):
        if name.startswith("test_"):
            torch.manual_seed(0)
            test(dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()
    print("passed")
