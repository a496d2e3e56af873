// Uses a buffer, and device and shared USM, through SYCL.
#include <cstdio>
#include <sycl/sycl.hpp>
#include <vector>

int main() {
    constexpr size_t count = 4096;
    sycl::queue queue{sycl::property::queue::in_order()};
    std::vector<float> host(count, 0.5f);
    {
        sycl::buffer buffer(host);
        queue.submit([&](sycl::handler &group) {
            sycl::accessor values(buffer, group);
            group.parallel_for(count, [=](sycl::id<1> i) { values[i] = sycl::sin(values[i] * i[0]); });
        });
    }
    float *device = sycl::malloc_device<float>(count, queue), *shared = sycl::malloc_shared<float>(count, queue);
    queue.copy(host.data(), device, count);
    for (size_t i = 0; i < count; i++)
        shared[i] = i;
    for (int round = 0; round < 2; round++) {
        queue.parallel_for(count, [=](sycl::id<1> i) { shared[i] += 2 * device[i]; }).wait();
        shared[7] += 1;
    }
    std::printf("%g\n", shared[7]);
    sycl::free(device, queue);
    sycl::free(shared, queue);
}
