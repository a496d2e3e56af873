"""Gives some work to the library that its argument names, and prints a sum of the results."""

import importlib
import sys
from typing import Any

import numpy as np

NUMBERS = np.random.default_rng(1).standard_normal((64, 64)).astype(np.float32)


def pyopencl() -> Any:
    cl, array, clmath = (importlib.import_module("pyopencl" + part) for part in ("", ".array", ".clmath"))
    values = array.to_device(cl.CommandQueue(cl.create_some_context(interactive=False)), NUMBERS.ravel())
    return array.sum(clmath.sin(values) * clmath.exp(values)).get()


def opencv() -> Any:
    cv2 = importlib.import_module("cv2")
    assert cv2.ocl.useOpenCL()
    picture = cv2.UMat((np.dstack([NUMBERS, NUMBERS.T, -NUMBERS]) * 30 + 128).astype(np.uint8))
    grey = cv2.resize(cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), (7, 7), 1.5), (96, 80))
    slopes = (cv2.Sobel(grey, cv2.CV_32F, dx, 1 - dx) for dx in (0, 1))
    return cv2.magnitude(*slopes).get().sum()


def tinygrad() -> Any:
    tensor = importlib.import_module("tinygrad").Tensor
    inputs, weights = (tensor(data, device="CL") for data in (NUMBERS, NUMBERS.T / 8))
    loss = (inputs @ weights).tanh().log_softmax().mean()
    return loss.gradient(weights)[0].numpy().sum()


if __name__ == "__main__":
    print({"pyopencl": pyopencl, "opencv": opencv, "tinygrad": tinygrad}[sys.argv[1]]())
