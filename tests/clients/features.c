/* Uses the features that its arguments name, each with one launch and with reads that show what came of it. */
#include "scene.h"
#include <pthread.h>
#include <unistd.h>

#define KERNELS                                                                                                 \
    "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }\n"                                          \
    "kernel void shade(read_only image2d_t in, write_only image2d_t out, sampler_t sampler, float gain) {\n"    \
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"                                               \
    "    float4 colour = read_imagef(in, sampler, at) * gain;\n"                                                \
    "#if defined(FAULT) && !defined(POCL_DEVICE_ADDRESS_BITS)\n"                                                \
    "    if (at.x >= 12 && at.y >= 4) colour.y = 0;\n"                                                          \
    "#endif\n"                                                                                                  \
    "    write_imagef(out, at, colour);\n"                                                                      \
    "}\n"

static cl_program program;
static int host[2 * COUNT], result[2 * COUNT];

static cl_mem numbers(cl_mem_flags flags) {
    cl_mem buffer = clCreateBuffer(context, flags, sizeof host, host, &status);
    CHECK(status);
    return buffer;
}

static void read_back(cl_mem buffer) {
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL));
}

static void run_and_read(cl_program from) {
    cl_mem buffer = numbers(CL_MEM_COPY_HOST_PTR);
    launch(from, "twice", buffer, NULL, NULL);
    read_back(buffer);
}

static void maps(void) {
    cl_mem buffer = numbers(CL_MEM_USE_HOST_PTR);
    int *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 256, 512, 0, NULL, NULL, &status);
    mapped[3] = 77;
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    launch(program, "twice", buffer, NULL, NULL);
    mapped = clEnqueueMapBuffer(queue, buffer, CL_FALSE, CL_MAP_READ, 128, 1024, 0, NULL, NULL, &status);
    CHECK(clFinish(queue));
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(buffer));
}

static void parts(void) {
    const size_t origin[3] = {8, 1, 0}, host_origin[3] = {4, 2, 0}, region[3] = {16, 5, 1};
    const cl_buffer_region half = {BYTES, BYTES};
    const int pattern = 9;
    cl_mem buffer = numbers(CL_MEM_COPY_HOST_PTR);
    cl_mem part = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &status);
    CHECK(clEnqueueWriteBufferRect(queue, part, CL_FALSE, origin, host_origin, region, 64, 0, 40, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, part, &pattern, 4, 1024, 64, 0, NULL, NULL));
    launch(program, "twice", part, NULL, NULL);
    CHECK(clEnqueueCopyBuffer(queue, buffer, buffer, BYTES, 0, 2048, 0, NULL, NULL));
    CHECK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, host_origin, region, 64, 0, 48, 0, result, 0, NULL, NULL));
    read_back(buffer);
}

static void images(void) {
    const cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    const size_t origin[3] = {0}, region[3] = {16, 8, 1};
    const float gain = 0.5f;
    size_t pitch;
    cl_image_desc about = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 8};
    cl_mem out = clCreateImage(context, CL_MEM_WRITE_ONLY, &format, &about, NULL, &status);
    about.image_row_pitch = 128;
    memset(result, 200, sizeof result);
    cl_mem in = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &about, result, &status);
    CHECK(clEnqueueWriteImage(queue, in, CL_TRUE, origin, (size_t[]){4, 4, 1}, 96, 0, host, 0, NULL, NULL));
    cl_sampler sampler = clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, &status);
    cl_kernel kernel = clCreateKernel(program, "shade", &status);
    CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));
    CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
    CHECK(clSetKernelArg(kernel, 2, sizeof sampler, &sampler));
    CHECK(clSetKernelArg(kernel, 3, sizeof gain, &gain));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, region, (size_t[]){4, 4}, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, out, CL_TRUE, origin, region, 80, 0, result, 0, NULL, NULL));
    void *mapped = clEnqueueMapImage(queue, out, CL_TRUE, CL_MAP_READ, origin, region, &pitch, NULL, 0, NULL, NULL, &status);
    CHECK(clEnqueueUnmapMemObject(queue, out, mapped, 0, NULL, NULL));
}

static void *open_later(void *gate) {
    usleep(50000);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

/* A blocking read that only another thread can let go. */
static void threads(void) {
    pthread_t thread;
    cl_event gate = clCreateUserEvent(context, &status);
    cl_mem buffer = numbers(CL_MEM_COPY_HOST_PTR);
    launch(program, "twice", buffer, NULL, gate);
    pthread_create(&thread, NULL, open_later, gate);
    read_back(buffer);
    pthread_join(thread, NULL);
}

static void svm(void) {
    const size_t work = COUNT;
    int *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof host, 0);
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, shared, sizeof host, 0, NULL, NULL));
    memcpy(shared, host, sizeof host);
    CHECK(clEnqueueSVMUnmap(queue, shared, 0, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "twice", &status);
    CHECK(clSetKernelArgSVMPointer(kernel, 0, shared + 64));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work, NULL, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, result, shared + 32, BYTES, 0, NULL, NULL));
    clSVMFree(context, shared);
}

static void links(void) {
    const char *texts[] = {"#include <two.h>\nkernel void twice(global int *x) { x[get_global_id(0)] *= TWO; }", "#define TWO 2\n"};
    const char *name = "two.h";
    cl_program unit = clCreateProgramWithSource(context, 1, &texts[0], NULL, &status);
    cl_program header = clCreateProgramWithSource(context, 1, &texts[1], NULL, &status);
    CHECK(clCompileProgram(unit, 0, NULL, "", 1, &header, &name, NULL, NULL));
    run_and_read(clLinkProgram(context, 1, &device, "", 1, &unit, NULL, NULL, &status));
}

static void binaries(void) {
    size_t size;
    cl_program built = build("kernel void twice(global int *x) { x[get_global_id(0)] *= TWO; }", "-DTWO=2");
    CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program loaded = clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&binary, NULL, &status);
    CHECK(clBuildProgram(loaded, 0, NULL, "", NULL, NULL));
    run_and_read(loaded);
    free(binary);
}

/* The extension's signatures have changed, but not those of these four functions. */
static void commands(void) {
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *);
    cl_int (*add)(void *, void *, void *, cl_kernel, cl_uint, void *, const size_t *, void *, cl_uint, void *, void *, void *);
    cl_int (*finalize)(void *);
    cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *);
    create = clGetExtensionFunctionAddressForPlatform(platform, "clCreateCommandBufferKHR");
    add = clGetExtensionFunctionAddressForPlatform(platform, "clCommandNDRangeKernelKHR");
    finalize = clGetExtensionFunctionAddressForPlatform(platform, "clFinalizeCommandBufferKHR");
    enqueue = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR");
    const size_t work = COUNT;
    cl_mem buffer = numbers(CL_MEM_COPY_HOST_PTR);
    cl_kernel kernel = clCreateKernel(program, "twice", &status);
    void *list = create(1, &queue, NULL, &status);
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(add(list, NULL, NULL, kernel, 1, NULL, &work, NULL, 0, NULL, NULL, NULL));
    CHECK(finalize(list));
    CHECK(enqueue(0, NULL, list, 0, NULL, NULL));
    read_back(buffer);
}

static void do_nothing(void *unused) {
    (void)unused;
}

static void native(void) {
    CHECK(clEnqueueNativeKernel(queue, do_nothing, NULL, 0, 0, NULL, NULL, 0, NULL, NULL));
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*use)(void);
    } all[] = {{"maps", maps},   {"parts", parts},       {"images", images},     {"threads", threads}, {"svm", svm},
               {"links", links}, {"binaries", binaries}, {"commands", commands}, {"native", native}};
    for (int i = 0; i < 2 * COUNT; i++)
        host[i] = i;
    open_device();
    program = build(KERNELS, getenv("FAULT") ? "-DFAULT" : "");
    for (int i = 1; i < argc; i++)
        for (size_t known = 0; known < sizeof all / sizeof *all; known++)
            if (strcmp(argv[i], all[known].name) == 0)
                all[known].use();
    return clFinish(queue);
}
