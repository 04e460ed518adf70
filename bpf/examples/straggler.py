"""The job of `make demo`: four ranks, each with a loader process. Rank 2's loader is slow. It prints the ranks' PIDs."""

import multiprocessing
import os
import subprocess
import sys
import time
from multiprocessing.connection import Connection

RANKS = 4


def slow_transform(sample: int) -> int:
    end = time.monotonic() + 0.085
    while time.monotonic() < end:
        sample = sum(range(10_000))
    return sample


class Samples:
    def __getitem__(self, index: int) -> int:
        return slow_transform(index) if os.environ["RANK"] == "2" else index


def load(trainer: Connection) -> None:
    while True:
        trainer.send(Samples()[trainer.recv()])


def train() -> None:
    loader, trainer = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=load, args=(trainer,), daemon=True).start()
    for step in range(sys.maxsize):
        loader.send(step)
        loader.recv()
        time.sleep(0.05)  # The GPU works.
        os.write(1, b".")  # The ranks wait for each other.
        os.read(0, 1)


def launch() -> None:
    pipe, command = subprocess.PIPE, [sys.executable, __file__, "--rank"]
    ranks = [subprocess.Popen(command, stdin=pipe, stdout=pipe, env={**os.environ, "RANK": str(n)}) for n in range(RANKS)]
    print(",".join(str(rank.pid) for rank in ranks), flush=True)
    while all(os.read(rank.stdout.fileno(), 1) for rank in ranks):
        for rank in ranks:
            os.write(rank.stdin.fileno(), b".")


if "--rank" in sys.argv:
    train()
else:
    launch()
