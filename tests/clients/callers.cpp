// Fails once and leaks twice, through the C++ bindings.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

namespace app {
template <typename T> void make(const cl::Context &context, size_t count) {
    new cl::Buffer(context, CL_MEM_READ_WRITE, count * sizeof(T));
}
}

int main() {
    cl::Context context(CL_DEVICE_TYPE_ALL);
    app::make<float>(context, 0);
    app::make<float>(context, 1);
    app::make<float>(context, 2);
}
