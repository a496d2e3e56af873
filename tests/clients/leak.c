/* Leaks a context and three buffers. */
#include "api.h"
#include <stdio.h>

int main(void) {
    handle device = NULL;
    clGetDeviceIDs(NULL, ALL_DEVICES, 1, &device, NULL);
    handle context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    for (int i = 0; i < 3; i++)
        clCreateBuffer(context, 0, 1000, NULL, NULL);
    puts("done");
    return 0;
}
