"""PyTorch's side of a comparison, step for step as in driver.h. Its arguments are a backend and the referee's port."""

import os
import socket
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

LAYERS, BATCH = 4, 64

dist.init_process_group(sys.argv[1])
rank, size = dist.get_rank(), dist.get_world_size()


def collective(name, size_bytes):
    """The bytes are those of the larger tensor."""
    count = size_bytes // 4
    block = count // size
    pattern = torch.arange(count, dtype=torch.float32) % 251
    own = pattern[rank * block : (rank + 1) * block]
    send, recv = torch.zeros(count), torch.zeros(count)
    first, result = send[:block], recv[:block]
    offset = size * (size - 1) // 2

    def from_each(values):
        return torch.cat([values + peer for peer in range(size)])

    call, output, expected = {
        "allReduce": (lambda: dist.all_reduce(send), send, lambda: size * pattern + offset),
        "broadcast": (lambda: dist.broadcast(send, 0), send, lambda: pattern),
        "allGather": (lambda: dist.all_gather_into_tensor(recv, first), recv, lambda: from_each(pattern[:block])),
        "reduceScatter": (lambda: dist.reduce_scatter_tensor(result, send), result, lambda: size * own + offset),
        "allToAll": (lambda: dist.all_to_all_single(recv, send), recv, lambda: from_each(own)),
    }[name]

    def check():
        recv.fill_(-1)
        send.copy_(pattern + rank)
        call()
        return (output != expected()).sum().item()

    return call, check


def ddp_step(size_bytes):
    """A step of training, for a perceptron whose gradients take about that many bytes."""
    width = round((size_bytes / 4 / LAYERS) ** 0.5)
    layers = [layer for _ in range(LAYERS) for layer in (nn.Linear(width, width), nn.ReLU())]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs = torch.randn(BATCH, width, generator=torch.Generator().manual_seed(rank))

    def step():
        optimizer.zero_grad()
        (model(inputs) - inputs).square().mean().backward()
        optimizer.step()

    def check():
        step()
        weights = layers[0].weight.detach().clone()
        dist.broadcast(weights, 0)
        return (weights != layers[0].weight).sum().item()

    return step, check


referee = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
referee.sendall(f"{os.getpid()}\n".encode())
call = check = None
for line in referee.makefile():
    word, number = line.split()
    answer = 0
    if word == "check":
        answer = check()
    elif word == "time":
        dist.barrier()
        start = time.perf_counter()
        for _ in range(int(number)):
            call()
        answer = 1e6 * (time.perf_counter() - start) / int(number)
    else:
        call, check = ddp_step(int(number)) if word == "ddpStep" else collective(word, int(number))
    dist.barrier()
    referee.sendall(f"{answer}\n".encode())
dist.destroy_process_group()
