"""usage: python-job.py SIMULATOR_DIRECTORY RANKS SCENARIO

A launcher and its ranks, in plain Python. Each step, a rank takes a batch from its loader process, runs a kernel and
waits for the others. The scenarios are the functions below SCENARIOS; most single out rank 1.
"""

import asyncio
import ctypes
import gc
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import time

from simulated_gpu import Gpu

directory, ranks, scenario = sys.argv[1], int(sys.argv[2]), sys.argv[3]


def launch():
    server = socket.create_server(("127.0.0.1", 0))
    for rank in range(ranks):
        port = str(server.getsockname()[1])
        subprocess.Popen([sys.executable, *sys.argv], env=dict(os.environ, RANK=str(rank), PORT=port, TOKEN="hunter2"))
    peers = [server.accept()[0] for _ in range(ranks)]
    while all(peer.recv(1) for peer in peers):
        for peer in peers:
            peer.send(b".")
    time.sleep(3600)


def spin(seconds, clock=time.monotonic):
    end = clock() + seconds
    while clock() < end:
        pass


def compute(seconds):
    spin(seconds, time.thread_time)


def kernel(seconds):
    """Without the GIL, as CUDA waits."""
    time.sleep(seconds)


def all_reduce():
    collective.send(b".")
    collective.recv(1)


def broadcast():
    collective.recv(1)


def fetch_from_dead_server():
    socket.create_connection(dead_server.getsockname()).recv(1)


def take_lock_twice():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def load(connection, make_batch):
    while connection.recv():
        make_batch()
        connection.send(True)


def train(make_batch=None, step=0.05, between=None):
    if make_batch:
        batches, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=load, args=(theirs, make_batch), daemon=True).start()
    while True:
        if make_batch:
            batches.send(True)
            batches.recv()
        if between:
            between()
        with gpu.busy():
            kernel(step)
            all_reduce()


def heartbeat():
    while True:
        time.sleep(0.05)


def nothing():
    pass


def on_rank_1(action):
    return action if rank == 1 else nothing


# SCENARIOS


def healthy():
    train(nothing)


def long_steps():
    train(nothing, step=1.5)


def long_kernel():
    train(step=3600)


def computing_steps():
    """For the benchmark: the CPUs are what limits it."""
    train(lambda: sum(range(600_000 if rank == 1 else 200_000)), step=0.001)


def slow_storage():
    def read_sample():
        time.sleep(0.1)

    train(on_rank_1(read_sample))


def slow_loader():
    def slow_transform():
        compute(0.085)

    train(on_rank_1(slow_transform))


def slow_loaders():
    train(lambda: time.sleep(0.1))


def endless_loader():
    train(lambda: compute(3600))


def hang_on_socket():
    train(nothing, between=on_rank_1(fetch_from_dead_server))


def hang_on_lock():
    train(nothing, between=on_rank_1(take_lock_twice))


def hang_in_worker():
    train(on_rank_1(fetch_from_dead_server))


def hang_in_other_collective():
    with gpu.busy():
        broadcast() if rank == 1 else all_reduce()


def hang_on_another_node():
    with gpu.busy():
        broadcast()


def hidden_fetch():
    def serve():
        client = dead_server.accept()[0]
        while client.recv(1):
            time.sleep(0.06)
            client.send(b".")

    multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
    storage = socket.create_connection(dead_server.getsockname())
    while True:
        with gpu.busy():
            launched = time.monotonic()
            storage.send(b".")
            storage.recv(1)
            spin(launched + 0.1 - time.monotonic())
        compute(0.05)


def gil():
    def format_records():
        while True:
            sum(range(2_000_000))

    threading.Thread(target=format_records, name="logger", daemon=True).start()
    # Like each of PyTorch's operations, this lets go of the GIL.
    train(step=0.05, between=lambda: [time.sleep(0.0001) for _ in range(3)])


def checkpoint():
    def save_checkpoint():
        with open(f"/var/tmp/gpu-test-checkpoint-{os.getpid()}", "wb", buffering=0) as file:
            os.unlink(file.name)
            end = time.monotonic() + 0.3
            while time.monotonic() < end:
                file.write(bytes(4096))
                os.fsync(file.fileno())

    train(step=0.4, between=save_checkpoint)


def garbage_collection():
    heap = [[] for _ in range(1_000_000)]

    def collect_garbage():
        gc.collect()

    train(step=0.1, between=collect_garbage)


def idle_in_asyncio():
    async def serve():
        await (await asyncio.start_server(print, "127.0.0.1", 0)).serve_forever()

    asyncio.run(serve())


def idle_on_timer():
    while True:
        time.sleep(0.01)


def idle_yielding():
    while True:
        os.sched_yield()


def hostile_names():
    source = "def read():\n    time.sleep(0.1)"
    exec(compile(source, "/<a>&\x1b[2J\"\n.py", "exec"), globals())
    names = {"co_name": "</text>\x1b[2J", "co_qualname": "</text>\x1b[2J"}
    read.__code__ = read.__code__.replace(**{key: name for key, name in names.items() if hasattr(read.__code__, key)})
    train(read)


def unreadable():
    """Rank 0 has garbage for its stack, rank 2 becomes another program, and rank 3 exits."""
    if rank == 1:
        while True:
            with gpu.busy():
                kernel(0.05)
            compute(0.02)
    if rank == 0:
        ctypes.pythonapi.PyInterpreterState_Get.restype = ctypes.c_void_p
        interpreter, libc = ctypes.pythonapi.PyInterpreterState_Get(), ctypes.PyDLL(None)
        fill, pause = libc.memset, libc.pause
        fill(ctypes.c_void_p(interpreter + 8), 0x5A, 64) and pause()
    time.sleep(1.5)
    if rank == 2:
        os.execv("/bin/sleep", ["sleep", "3600"])


if "RANK" not in os.environ:
    launch()
rank = int(os.environ["RANK"])
collective = socket.create_connection(("127.0.0.1", int(os.environ["PORT"])))
if scenario.startswith(("hang", "hidden")):
    dead_server = socket.create_server(("127.0.0.1", 0))
if scenario.startswith("hang"):
    threading.Thread(target=heartbeat, daemon=True).start()
gpu = Gpu(directory, rank)
globals()[scenario]()
