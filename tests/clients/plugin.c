/* A library that holds a context from its constructor to its destructor. */
#include "api.h"
#include <stdio.h>

static handle context;

__attribute__((constructor)) static void begin(void) {
    handle device = NULL;
    int status = clGetDeviceIDs(NULL, ALL_DEVICES, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    printf("constructor: %d\n", status);
}

__attribute__((destructor)) static void end(void) {
    printf("destructor: %d\n", clReleaseContext(context));
}
