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


def all_reduce(size_bytes):
    data = torch.zeros(size_bytes // 4)

    def check():
        pattern = torch.arange(len(data)) % 251
        data.copy_(pattern + rank)
        dist.all_reduce(data)
        return (data != size * pattern + size * (size - 1) // 2).sum().item()

    return lambda: dist.all_reduce(data), check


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
        call, check = {"allReduce": all_reduce, "ddpStep": ddp_step}[word](int(number))
    dist.barrier()
    referee.sendall(f"{answer}\n".encode())
dist.destroy_process_group()
