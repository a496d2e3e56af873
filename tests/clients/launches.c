/* Builds the source in its first argument, launches the kernels that the others name, and reads both buffers back.
 * Each kernel gets a buffer of small floats and a new one. `hold` makes what follows wait for a user event. */
#include "scene.h"

int main(int argc, char **argv) {
    static float numbers[COUNT];
    cl_event gate = NULL;
    for (int i = 0; i < COUNT; i++)
        numbers[i] = (float)i / 64;
    open_device();
    cl_program program = build(argv[1], "-I .");
    cl_mem data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, numbers, &status);
    cl_mem fresh = clCreateBuffer(context, CL_MEM_HOST_READ_ONLY, BYTES, NULL, &status);
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "hold") == 0)
            gate = clCreateUserEvent(context, &status);
        else
            launch(program, argv[i], data, fresh, gate);
    }
    if (gate)
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, numbers, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, fresh, CL_TRUE, 0, BYTES, numbers, 0, NULL, NULL));
    return 0;
}
