"""Tells the NVML simulator when a Python job's GPU works. ffi/simulator/phases.h describes the file."""

import contextlib
import mmap
import os
import time

MARKS = 4095


class Gpu:
    def __init__(self, directory, rank):
        with open(f"{directory}/job{rank}", "a+b") as file:
            file.truncate(8 * (1 + MARKS))
            self.words = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        # The test waits for this line. In a PID namespace, /proc still has the host's number.
        os.write(1, f"{rank} {os.readlink('/proc/self')}\n".encode())

    def mark(self, at_ns=None):
        self.words[1 + self.words[0] % MARKS] = at_ns or time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        self.words[0] += 1

    @contextlib.contextmanager
    def busy(self):
        """A collective is a kernel too, so the GPU reads busy while its rank waits for the others."""
        self.mark()
        yield
        self.mark()
