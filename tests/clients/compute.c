/* Runs a kernel on each platform's first device and prints one result, if it is right.
 * With an argument, that many threads do so at once, from the very first call. */
#include "api.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 64, MAX_THREADS = 16, UNTOUCHED = -1 };

/* Ends the program if a call has failed, so that no result follows. */
static void check(int status, const char *device, const char *step) {
    if (status != 0) {
        fprintf(stderr, "%s: %s failed with OpenCL error %d\n", device, step, status);
        exit(1);
    }
}

static void compute(handle platform) {
    const char *source = "kernel void square(global int *x) { int i = get_global_id(0); x[i] = i * i; }";
    const size_t work = COUNT;
    int squares[COUNT] = {[7] = UNTOUCHED}, status = 0;
    char name[256] = "";
    handle device = NULL, event = NULL;
    if (clGetDeviceIDs(platform, ALL_DEVICES, 1, &device, NULL) != 0)
        return;
    clGetDeviceInfo(device, DEVICE_NAME, sizeof name, name, NULL);
    handle context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, name, "making a context");
    handle queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, name, "making a queue");
    handle buffer = clCreateBuffer(context, 0, sizeof squares, NULL, &status);
    check(status, name, "making a buffer");
    handle program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, name, "making a program");
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL), name, "building");
    handle kernel = clCreateKernel(program, "square", &status);
    check(status, name, "making a kernel");
    check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), name, "setting the argument");
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work, NULL, 0, NULL, &event), name, "running");
    check(clEnqueueReadBuffer(queue, buffer, 1, 0, sizeof squares, squares, 1, &event, NULL), name, "reading");
    if (squares[7] == UNTOUCHED) {
        printf("%s: every call succeeded, but nothing was computed\n", name);
    } else if (squares[7] == 49) {
        printf("%s: 7 squared is %d\n", name, squares[7]);
    } else {
        fprintf(stderr, "%s: the result is wrong: %d, not 49\n", name, squares[7]);
        exit(1);
    }
    clReleaseEvent(event);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static void *compute_everywhere(void *unused) {
    handle platforms[16];
    unsigned count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (unsigned i = 0; i < count && i < 16; i++)
        compute(platforms[i]);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[MAX_THREADS];
    int others = argc > 1 ? atoi(argv[1]) - 1 : 0;
    if (others < 0 || others > MAX_THREADS)
        return 2;
    for (int i = 0; i < others; i++)
        pthread_create(&threads[i], NULL, compute_everywhere, NULL);
    compute_everywhere(NULL);
    for (int i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
