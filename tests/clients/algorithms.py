"""Sorts, sums and filters arrays with PyOpenCL's own algorithms, and checks the results."""

import numpy as np
import pyopencl as cl
from pyopencl import algorithm, array, scan


def main() -> None:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    sort = algorithm.RadixSort(context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"])
    running_sum = scan.InclusiveScanKernel(context, np.int32, "a + b", "0")
    numbers = np.random.default_rng(1).integers(0, 256, 1 << 20, dtype=np.int32)
    for _ in range(10):
        (ordered,), _ = sort(array.to_device(queue, numbers), key_bits=8)
        _, odd, _ = algorithm.copy_if(ordered, "ary[i] & 1")
        assert odd.get() == (numbers & 1).sum()
        assert array.sum(ordered * 2 + 1).get() == 2 * numbers.sum() + numbers.size
        assert running_sum(ordered).get()[-1] == numbers.sum()


if __name__ == "__main__":
    main()
