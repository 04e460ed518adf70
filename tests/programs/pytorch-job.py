"""usage: pytorch-job.py PHASES_FILE MODE_FILE DISK

A training loop on a real DataLoader with worker processes. Its GPU phase spins, as CUDA does, and is marked for the
simulator. While MODE_FILE says "storage" a sample is read from DISK, and otherwise it is transformed on the CPU.
SIGUSR1 makes it print the idle percentage since the previous one.
"""

import mmap
import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

PHASE_MARKS = 4095
STEP_SECONDS = 0.2
SAMPLE_SECONDS = 0.4
phases_file, mode_file, disk = sys.argv[1:]


class Samples(Dataset):
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> torch.Tensor:
        sample = torch.rand(32, 32)
        if Path(mode_file).read_text().strip() == "storage":
            block, source = mmap.mmap(-1, 4096), os.open(disk, os.O_RDONLY | os.O_DIRECT)
            for _ in range(50):
                os.preadv(source, [block], 0)
            os.close(source)
        else:
            end = time.thread_time() + SAMPLE_SECONDS
            while time.thread_time() < end:
                sample = torch.tanh(sample)
        return sample


def mark_phase(words: memoryview) -> None:
    words[1 + words[0] % PHASE_MARKS] = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    words[0] += 1


def train() -> None:
    Path(phases_file).write_bytes(bytes(8 * (1 + PHASE_MARKS)))
    words = memoryview(mmap.mmap(os.open(phases_file, os.O_RDWR), 0)).cast("Q")
    # The first line says that it runs.
    requests = [signal.SIGUSR1]
    signal.signal(signal.SIGUSR1, lambda number, frame: requests.append(number))
    since, busy = time.monotonic(), 0.0
    for _ in DataLoader(Samples(), batch_size=2, num_workers=2):
        began = time.monotonic()
        mark_phase(words)
        while time.monotonic() < began + STEP_SECONDS:
            pass
        mark_phase(words)
        ended = time.monotonic()
        busy += ended - began
        if requests:
            requests.pop()
            print(round(100 - 100 * busy / (ended - since)), flush=True)
            since, busy = ended, 0.0


train()
