"""Each kind of parallel training ends with the weights of one process on the whole batch. For 4 ranks."""

import copy

import torch
from harness import run_tests
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as power_sgd
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

STEPS, BATCH, WIDTH = 5, 16, 8


def train(model, backward):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        backward(*torch.randn(2, BATCH, WIDTH, generator=generator))
        optimizer.step()


def train_on_share(model, rank, size):
    train(model, lambda x, y: mse_loss(model(x.chunk(size)[rank]), y.chunk(size)[rank]).backward())


def models():
    """A new model, and a copy that one process has trained."""
    blocks = [nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, WIDTH)) for _ in range(4)]
    model = nn.Sequential(*blocks)
    alone = copy.deepcopy(model)
    train_on_share(alone, 0, 1)
    return model, alone


def check(model, alone):
    for actual, expected in zip(model.parameters(), alone.parameters(), strict=True):
        whole = actual.full_tensor() if isinstance(actual, DTensor) else actual
        torch.testing.assert_close(whole, expected, rtol=0, atol=1e-6)


def test_ddp(rank, size):
    model, alone = models()
    with torch.no_grad():
        model[0][0].weight += rank
    train_on_share(DistributedDataParallel(model, bucket_cap_mb=0.001), rank, size)
    check(model, alone)


def test_ddp_with_a_hook_that_waits_in_its_callbacks(rank, size):
    model, _ = models()
    wrapped = DistributedDataParallel(model)
    state = power_sgd.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=1)
    wrapped.register_comm_hook(state, power_sgd.powerSGD_hook)
    train_on_share(wrapped, rank, size)
    weights = [None] * size
    torch.distributed.all_gather_object(weights, model[0][0].weight.tolist())
    assert weights == weights[:1] * size and state.total_numel_after_compression > 0


def test_compiled_ddp(rank, size):
    model, alone = models()
    model.register_buffer("synchronised_in_each_forward_pass", torch.zeros(1))
    train_on_share(torch.compile(DistributedDataParallel(model), backend="aot_eager"), rank, size)
    check(model, alone)


def test_fsdp2(rank, size):
    model, alone = models()
    mesh = init_device_mesh("cpu", (size,))
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    train_on_share(model, rank, size)
    check(model, alone)


def test_tensor_parallel_with_fsdp2(rank, size):
    model, alone = models()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for block in model:
        parallelize_module(block, mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])
    train_on_share(model, mesh["dp"].get_local_rank(), 2)
    check(model, alone)


def test_pipeline(rank, size):
    model, alone = models()
    schedule = Schedule1F1B(PipelineStage(model[rank], rank, size, torch.device("cpu")), 4, loss_fn=mse_loss)
    train(model[rank], lambda x, y: schedule.step(*([x] if rank == 0 else []), target=y if rank == size - 1 else None))
    check(model[rank], alone[rank])


run_tests(globals())
