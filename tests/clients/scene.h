/* What the clients that are recorded have in common: the first device, and short ways to use it. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 8192, BYTES = COUNT * 4 };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_int status;

static void must(cl_int result, int line) {
    if (result != CL_SUCCESS) {
        fprintf(stderr, "line %d: status %d\n", line, result);
        exit(1);
    }
}
#define CHECK(call) must(call, __LINE__)

static void open_device(void) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
}

static inline cl_program build(const char *source, const char *options) {
    cl_program made = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(clBuildProgram(made, 0, NULL, options, NULL, NULL));
    return made;
}

/* Runs a kernel over COUNT items, with one or two memory objects. */
static inline void launch(cl_program program, const char *name, cl_mem first, cl_mem second, cl_event after) {
    const size_t work = COUNT;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    CHECK(clSetKernelArg(kernel, 0, sizeof first, &first));
    if (second)
        CHECK(clSetKernelArg(kernel, 1, sizeof second, &second));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work, NULL, after != NULL, after ? &after : NULL, NULL));
    CHECK(clReleaseKernel(kernel));
}
