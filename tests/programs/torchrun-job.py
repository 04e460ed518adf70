"""usage: torchrun --nproc-per-node=RANKS torchrun-job.py SIMULATOR_DIRECTORY RANKS SCENARIO

DistributedDataParallel on gloo, with a real DataLoader. The scenarios have the names of those in python-job.py.
"""

import os
import socket
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

from simulated_gpu import Gpu

directory, scenario, rank = sys.argv[1], sys.argv[3], int(os.environ["RANK"])
is_odd_rank = rank == 1
dead_server = socket.create_server(("127.0.0.1", 0))


def slow_transform(sample):
    end = time.thread_time() + 0.13
    while time.thread_time() < end:
        sample = torch.tanh(sample)
    return sample


def fetch_from_dead_server():
    socket.create_connection(dead_server.getsockname()).recv(1)


def take_lock_twice():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def format_records():
    while True:
        sum(range(2_000_000))


def save_checkpoint(state):
    with open(f"/var/tmp/gpu-test-checkpoint-{os.getpid()}", "wb") as file:
        os.unlink(file.name)
        end = time.monotonic() + 0.5
        while time.monotonic() < end:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())


class Samples(Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        sample = torch.rand(16)
        if is_odd_rank and scenario == "slow_loader":
            sample = slow_transform(sample)
        if is_odd_rank and scenario == "hang_in_worker" and index == 3:
            fetch_from_dead_server()
        return sample


def train():
    dist.init_process_group("gloo")
    other_group = dist.new_group()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 16))
    ballast = torch.zeros(100_000)
    if is_odd_rank and scenario == "gil":
        threading.Thread(target=format_records, name="logger", daemon=True).start()
    for step, batch in enumerate(DataLoader(Samples(), num_workers=1)):
        if step == 0:
            gpu = Gpu(directory, rank)
        if is_odd_rank and step == 2 and scenario == "hang_on_socket":
            fetch_from_dead_server()
        if is_odd_rank and step == 2 and scenario == "hang_on_lock":
            take_lock_twice()
        if is_odd_rank and scenario == "checkpoint":
            save_checkpoint(ballast)
        with gpu.busy():
            loss = model(batch).sum()
            time.sleep({"long_steps": 3, "checkpoint": 0.5, "healthy": 0.1}.get(scenario, 0.05))
            if is_odd_rank and step == 2 and scenario == "hang_in_other_collective":
                dist.barrier(other_group)
            loss.backward()
            dist.all_reduce(loss.detach())


train()
