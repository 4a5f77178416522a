"""Runs the distributed tests that PyTorch ships, all in one job. Rank 0 prints the outcome of each as JSON."""

import contextlib
import json
import os
import random
import sys
import types
import unittest
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

folder = Path(sys.argv[1])
os.environ.update(BACKEND="hccl", TEMP_DIR=str(folder))
# PyTorch's test tools import this package, but these tests use none of its features.
sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase, ACCEPT=False)

from torch.testing._internal import common_distributed, common_utils  # noqa: E402

for feature in ("ddp", "subgroup"):
    common_distributed.DistTestCases.backend_feature[feature].add("hccl")

from torch.testing._internal.distributed import distributed_test  # noqa: E402

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
SKIPS = {skip.exit_code: skip.message for skip in common_distributed.TEST_SKIPS.values()}


class Case(distributed_test.DistributedTest._DistTestBase, common_utils.TestCase):
    rank = rank
    world_size = size


def outcome_of(name):
    case = Case(name)
    test = getattr(case, name)
    if getattr(test, "__unittest_skip__", False):
        return f"skipped: {test.__unittest_skip_why__}"
    case.init_method = os.environ["INIT_METHOD"] = (folder / name).as_uri()
    torch.manual_seed(0)
    random.seed(0)
    dist.init_process_group("hccl", case.init_method, timedelta(seconds=60), size, rank)
    try:
        test()
        dist.barrier()
        return "passed"
    except unittest.SkipTest as skip:
        return f"skipped: {skip}"
    except SystemExit as skip:
        return f"skipped: {SKIPS[skip.code]}"
    finally:
        dist.destroy_process_group()


for name in ("barrier", "test_dir"):
    (folder / name).mkdir(exist_ok=True)
for name in sys.argv[2:] or unittest.defaultTestLoader.getTestCaseNames(Case):
    print(name, file=sys.stderr)
    with contextlib.redirect_stdout(sys.stderr):
        outcome = outcome_of(name)
    if rank == 0:
        print(json.dumps({"name": name, "outcome": outcome}))
