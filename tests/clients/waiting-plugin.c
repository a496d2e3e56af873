/* A library whose constructor, which holds the dynamic linker's lock, waits for a thread that uses OpenCL. */
#include "api.h"
#include <pthread.h>
#include <stdio.h>

static void *work(void *unused) {
    handle device = NULL;
    clGetDeviceIDs(NULL, ALL_DEVICES, 1, &device, NULL);
    handle context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    handle buffers[64];
    for (int i = 0; i < 64; i++)
        buffers[i] = clCreateBuffer(context, 0, 8, NULL, NULL);
    for (int i = 0; i < 64; i++)
        clReleaseMemObject(buffers[i]);
    clReleaseContext(context);
    clReleaseContext(NULL);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    puts("joined");
}
