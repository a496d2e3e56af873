// The same through the C++ bindings.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>
#include <iostream>

int main() {
    std::vector<int> numbers{14};
    cl::Buffer buffer(numbers.begin(), numbers.end(), false);
    cl::Program program(std::string("kernel void triple(global int *x) { x[0] *= 3; }"));
    program.build();
    cl::KernelFunctor<cl::Buffer>(program, "triple")(cl::EnqueueArgs(cl::NDRange(1)), buffer);
    cl::copy(buffer, numbers.begin(), numbers.end());
    std::cout << numbers[0] << '\n';
}
