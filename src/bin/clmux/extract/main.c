/* One OpenCL launch, with its inputs and the results that a reference device gave. It is all in main, at the end.
 *
 *     cc main.c -lOpenCL && ./a.out [part of a platform's or a device's name]
 *
 * Run it in this folder. It exits 0 if the results agree, 1 if they differ, and 2 if a call fails. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_int status;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static int differs;

static void must(cl_int result, const char *what) {
    if (result != CL_SUCCESS) {
        fprintf(stderr, "status %d from %s\n", result, what);
        exit(2);
    }
}
#define CHECK(call) must(call, #call)
#define MAKE(object, call) (object = call, must(status, #call))

static void *room(size_t size) {
    void *data = calloc(1, size + 1);
    must(data ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "calloc");
    return data;
}

static void *load(const char *name, size_t *size) {
    FILE *file = fopen(name, "rb");
    if (file && fseek(file, 0, SEEK_END) == 0) {
        void *data = room(*size = (size_t)ftell(file));
        rewind(file);
        if (fread(data, 1, *size, file) == *size && fclose(file) == 0) return data;
    }
    perror(name);
    exit(2);
}

static void open_device(const char *wanted) {
    cl_platform_id platforms[64];
    cl_device_id devices[64];
    cl_uint platform_count, count;
    CHECK(clGetPlatformIDs(64, platforms, &platform_count));
    for (cl_uint p = 0; p < platform_count && p < 64; p++) {
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 64, devices, &count) != CL_SUCCESS) continue;
        for (cl_uint d = 0; d < count && d < 64; d++) {
            char platform[1024] = "", name[1024] = "";
            clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, sizeof platform - 1, platform, NULL);
            clGetDeviceInfo(device = devices[d], CL_DEVICE_NAME, sizeof name - 1, name, NULL);
            if (!strstr(platform, wanted) && !strstr(name, wanted)) continue;
            printf("Running on %s, %s\n", platform, name);
            MAKE(context, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
            MAKE(queue, clCreateCommandQueue(context, device, 0, &status));
            return;
        }
    }
    must(CL_DEVICE_NOT_FOUND, "the search for a device of that name");
}

static inline cl_program from_source(const char *file) {
    size_t size;
    const char *text = load(file, &size);
    return MAKE(program, clCreateProgramWithSource(context, 1, &text, NULL, &status)), program;
}

static inline cl_program from_il(const char *file) {
    size_t size;
    void *il = load(file, &size);
    return MAKE(program, clCreateProgramWithIL(context, il, size, &status)), program;
}

static inline cl_program from_binary(const char *file) {
    size_t size;
    const unsigned char *binary = load(file, &size);
    return MAKE(program, clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status)), program;
}

static void built(cl_int result) {
    size_t size = 0;
    if (result == CL_SUCCESS) return;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = room(size);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fputs(log, stderr);
    must(result, "the build");
}

static inline cl_mem buffer(const char *file) {
    size_t size;
    void *data = load(file, &size);
    cl_mem made;
    MAKE(made, clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, &status));
    free(data);
    return made;
}

static inline cl_mem image(const char *file, cl_mem_object_type type, cl_uint order, cl_uint channel, size_t *region) {
    size_t size;
    cl_image_format format = {order, channel};
    cl_image_desc about = {.image_type = type, .image_width = region[0], .image_height = region[1], .image_depth = region[2]};
    about.image_array_size = region[type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : 2];
    if (type == CL_MEM_OBJECT_IMAGE1D_BUFFER) about.buffer = buffer(file);
    void *data = about.buffer ? NULL : load(file, &size);
    cl_mem made;
    MAKE(made, clCreateImage(context, data ? CL_MEM_COPY_HOST_PTR : 0, &format, &about, data, &status));
    free(data);
    return made;
}

static inline char *shared(const char *file) {
    size_t size;
    void *data = load(file, &size), *made = clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, made, data, size, 0, NULL, NULL));
    free(data);
    return made;
}

static inline void set_sampler(cl_uint index, cl_bool is_normalized, cl_uint addressing, cl_uint filter) {
    cl_sampler sampler;
    MAKE(sampler, clCreateSampler(context, is_normalized, addressing, filter, &status));
    CHECK(clSetKernelArg(kernel, index, sizeof sampler, &sampler));
}

static inline void set_sub_buffer(cl_uint index, cl_mem parent, size_t origin, size_t size) {
    cl_mem part;
    MAKE(part, clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, (&(cl_buffer_region){origin, size}), &status));
    CHECK(clSetKernelArg(kernel, index, sizeof part, &part));
}

static inline void *read_buffer(cl_mem memory, size_t origin, size_t size) {
    void *data = room(size);
    CHECK(clEnqueueReadBuffer(queue, memory, CL_TRUE, origin, size, data, 0, NULL, NULL));
    return data;
}

static inline void *read_image(cl_mem memory, size_t *region, size_t size) {
    size_t origin[3] = {0};
    void *data = room(size);
    CHECK(clEnqueueReadImage(queue, memory, CL_TRUE, origin, region, 0, 0, data, 0, NULL, NULL));
    return data;
}

static inline void *read_shared(void *memory, size_t size) {
    void *data = room(size);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, data, memory, size, 0, NULL, NULL));
    return data;
}

/* Data of unknown type is taken as 32-bit words, which may also agree as floats or as halves of doubles. */
enum class { SIGNED, UNSIGNED, FLOAT, UNKNOWN };
struct bounds { double absolute, relative; };
struct type { enum class class; size_t size; int pads_every_fourth; struct bounds bounds[2]; };

static double number(const char *bytes, enum class class, size_t size) {
    union { uint64_t bits; float single; double twice; } value = {0};
    memcpy(&value, bytes, size);
    if (class == SIGNED) return (double)((int64_t)(value.bits << (64 - 8 * size)) >> (64 - 8 * size));
    if (class != FLOAT) return (double)value.bits;
    if (size > 2) return size == 4 ? value.single : value.twice;
    unsigned exponent = value.bits >> 10 & 31, fraction = value.bits & 1023;
    double half = exponent == 31 ? (fraction ? NAN : INFINITY) : exponent ? (1024.0 + fraction) * (1u << (exponent - 1)) : fraction;
    return (value.bits >> 15 ? -half : half) / (1 << 24);
}

static double size_of(double x) { return x < 0 ? -x : x; }

static int is_close(double a, double b, struct bounds bounds) {
    double distance = size_of(a - b), larger = size_of(a) > size_of(b) ? size_of(a) : size_of(b);
    return a == b || (isnan(a) && isnan(b)) || (isfinite(distance) && (distance <= bounds.absolute || distance <= bounds.relative * larger));
}

static int is_ordinary(double x) { return x == 0 || (size_of(x) >= 1e-20 && size_of(x) < 1e20); }

static inline void check(const char *name, const char *file, char *actual, struct type type) {
    size_t size, count = 0;
    char *expected = load(file, &size);
    for (size_t at = 0; at < size; at += type.size) {
        size_t length = size - at < type.size ? size - at : type.size;
        if (!memcmp(expected + at, actual + at, length) || (type.pads_every_fourth && at / type.size % 4 == 3)) continue;
        double a = number(expected + at, type.class, length), b = number(actual + at, type.class, length);
        int agrees = type.class != UNKNOWN && (type.class == FLOAT || length < 4) && is_close(a, b, type.bounds[0]);
        for (size_t width = 4; type.class == UNKNOWN && width <= 8 && at - at % width + width <= size; width *= 2) {
            double x = number(expected + at - at % width, FLOAT, width), y = number(actual + at - at % width, FLOAT, width);
            agrees |= is_ordinary(x) && is_ordinary(y) && is_close(x, y, type.bounds[width / 8]);
        }
        if (!agrees && count++ == 0) printf("%s: value %zu is %.17g, and should be %.17g\n", name, at / type.size, b, a);
    }
    printf("%s: %zu of %zu values differ\n", name, count, (size + type.size - 1) / type.size);
    differs |= count != 0;
    free(expected);
    free(actual);
}

int main(int argc, char **argv) {
    open_device(argc > 1 ? argv[1] : "");
    /* The launch. */
    return differs;
}
