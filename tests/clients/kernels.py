"""Runs many small kernels through PyOpenCL on each platform, and prints what they computed."""

import argparse
import time

import numpy as np
import pyopencl as cl

SOURCE = "kernel void count(global int *x, int by) { x[get_global_id(0)] += by; }"


def run(platform: cl.Platform, launches: int) -> tuple[int, float]:
    """The sum of the result, and the microseconds that a launch took."""
    context = cl.Context(platform.get_devices()[:1])
    queue = cl.CommandQueue(context)
    numbers = np.arange(16, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)
    kernel = cl.Program(context, SOURCE).build(cache_dir=False).count
    kernel(queue, numbers.shape, None, buffer, np.int32(0)).wait()
    start = time.perf_counter()
    for _ in range(launches):
        kernel(queue, numbers.shape, None, buffer, np.int32(1))
    cl.enqueue_copy(queue, numbers, buffer)
    return int(numbers.sum()), (time.perf_counter() - start) / launches * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launches", type=int)
    parser.add_argument("--time", action="store_true", help="print the time per launch too")
    options = parser.parse_args()
    for platform in sorted(cl.get_platforms(), key=lambda platform: str(platform.name)):
        total, microseconds = run(platform, options.launches)
        print(platform.name, total, *([f"{microseconds:.2f}"] if options.time else []))


if __name__ == "__main__":
    main()
