/* A correct program, which makes the one classic mistake that its argument names. Like many, it ignores errors. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 1000, BYTES = COUNT * sizeof(float) };

static const char *mistake = "";

static int makes(const char *name) { return strcmp(mistake, name) == 0; }

static cl_kernel build(cl_context context) {
    const char *source[] = {"kernel void scale(global const float *in, global float *out, float factor, long shift) {\n"
                            "    size_t at = get_global_id(0);\n",
                            makes("syntax-error") ? "    out[at + shift] = in[at] * facter;\n}\n"
                                                  : "    out[at + shift] = in[at] * factor;\n}\n"};
    cl_program program = clCreateProgramWithSource(context, 2, source, NULL, NULL);
    if (!makes("unbuilt-program"))
        clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, makes("kernel-name") ? "scael" : "scale", NULL);
    clReleaseProgram(program);
    return kernel;
}

static void set_arguments(cl_kernel kernel, cl_mem in, cl_mem out) {
    const cl_float factor[2] = {3};
    const cl_long shift = makes("underflow") ? -1 : makes("wild-write") ? (cl_long)1 << 44 : 0;
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    if (!makes("unset-argument"))
        clSetKernelArg(kernel, 2, makes("argument-size") ? sizeof(double) : sizeof(float), factor);
    clSetKernelArg(kernel, 3, sizeof shift, &shift);
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_event *event) {
    size_t global = COUNT, local = makes("local-size") ? 48 : 8;
    if (makes("overflow"))
        global = 1024;
    if (makes("group-too-large"))
        global = local = 1 << 20;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, event);
}

int main(int count, char **arguments) {
    static float input[COUNT], output[COUNT + 50];
    mistake = count > 1 ? arguments[1] : "";
    for (int at = 0; at < COUNT; at++)
        input[at] = at;

    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_command_queue reader = clCreateCommandQueue(makes("other-context") ? other : context, device, 0, NULL);
    cl_kernel kernel = build(context);
    cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY, BYTES, makes("host-pointer") ? input : NULL, NULL);
    cl_mem out = clCreateBuffer(context, makes("read-only") ? CL_MEM_READ_ONLY : 0, BYTES, NULL, NULL);
    if (!kernel || !in)
        return 0;

    const cl_buffer_region region = {makes("misaligned-part") ? 4 : 2048, 64};
    cl_mem part = clCreateSubBuffer(out, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    if (part)
        clReleaseMemObject(part);

    if (!makes("unwritten-input"))
        clEnqueueWriteBuffer(queue, in, CL_FALSE, 0, BYTES, input, 0, NULL, NULL);
    if (makes("hasty-host"))
        input[0] = 1;
    void *mapped = clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_WRITE, 0, 4, 0, NULL, NULL, NULL);
    if (!makes("still-mapped"))
        clEnqueueUnmapMemObject(queue, out, mapped, 0, NULL, NULL);
    clFinish(queue);

    set_arguments(kernel, in, out);
    if (makes("released-argument"))
        clReleaseMemObject(in);
    cl_event launched = NULL;
    if (!makes("unwritten-output"))
        launch(queue, kernel, &launched);
    clFlush(queue);

    const cl_uint waits = launched && !makes("race") && !makes("other-context");
    const size_t offset = makes("unwritten-output") ? 4 : 0, size = makes("read-too-long") ? sizeof output : BYTES - offset;
    clEnqueueReadBuffer(reader, out, !makes("unawaited-read"), offset, size, output, waits, waits ? &launched : NULL, NULL);
    clFinish(queue);
    printf("%g\n", output[COUNT - 1]);

    if (launched)
        clReleaseEvent(launched);
    if (!makes("released-argument"))
        clReleaseMemObject(in);
    if (makes("double-release"))
        clReleaseMemObject(in);
    if (!makes("leak"))
        clReleaseMemObject(out);
    clReleaseKernel(kernel);
    clReleaseCommandQueue(reader);
    clReleaseCommandQueue(queue);
    clReleaseContext(other);
    clReleaseContext(context);
    return 0;
}
