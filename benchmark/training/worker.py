"""One allocator's process. It answers each line of JSON on its input with one on its output."""

import ctypes
import gc
import json
import sys
import time
from typing import Any

import torch

import cistern.torch
from workloads import LENGTHS, WORKLOADS


def release() -> None:
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


class Worker:
    def start(self, name: str) -> None:
        self.stop()
        torch.manual_seed(0)
        make, self.batch = WORKLOADS[name]
        self.step = make()
        release()
        torch.cuda.reset_peak_memory_stats()

    def stop(self) -> None:
        self.__dict__.clear()
        release()

    def run(self, number: int) -> tuple[float, float]:
        began = time.perf_counter()
        result = self.step(number, self.batch).item()
        torch.cuda.synchronize()
        return time.perf_counter() - began, result

    def peaks(self) -> tuple[int, int]:
        return torch.cuda.memory_stats()[
            "requested_bytes.all.peak"
        ], torch.cuda.max_memory_reserved()

    def fits(self, batch: int) -> bool:
        release()
        try:
            for number in range(len(LENGTHS)):
                self.step(number, batch)
        except torch.OutOfMemoryError:
            return False
        return True

    def largest_batch(self, cap_bytes: int) -> int:
        """A block straight from the driver leaves the allocator no more than the cap."""
        release()
        driver = ctypes.CDLL("libcuda.so.1")
        ballast = ctypes.c_uint64()
        size = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - cap_bytes
        if driver.cuMemAlloc_v2(ctypes.byref(ballast), ctypes.c_size_t(size)) != 0:
            raise RuntimeError("the GPU has less free than the cap")
        fitting, failing = 0, 4 * self.batch
        while failing - fitting > max(1, fitting // 100):
            middle = (fitting + failing) // 2
            fitting, failing = (middle, failing) if self.fits(middle) else (fitting, middle)
        driver.cuMemFree_v2(ballast)
        return fitting


def main() -> None:
    if sys.argv[1] == "cistern":
        cistern.torch.install()
    torch.use_deterministic_algorithms(True)
    torch.set_default_device("cuda")
    worker = Worker()
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        answer: Any = getattr(worker, name)(*arguments)
        print(json.dumps(answer), file=answers, flush=True)


main()
