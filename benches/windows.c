/* Times routing on Windows, in each OpenCL.dll that is named as an argument. Built with -shared -DDRIVER, it is instead a
 * driver that does nothing. docs/performance.md has the commands. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

#ifdef DRIVER

static cl_int CL_API_CALL answer(cl_platform_id platform, cl_platform_info name, size_t room, void *value, size_t *size) {
    const char *text = name == CL_PLATFORM_VERSION ? "OpenCL 1.2 " : "cl_khr_icd";
    if (size)
        *size = strlen(text) + 1;
    if (value)
        snprintf(value, room, "%s", text);
    return platform ? CL_SUCCESS : CL_INVALID_PLATFORM;
}

static cl_int CL_API_CALL nothing(void) { return CL_SUCCESS; }

static cl_int CL_API_CALL list(cl_uint room, void **platforms, cl_uint *count) {
    static cl_icd_dispatch table = {
        .clGetPlatformInfo = answer, .clSetKernelArg = (void *)nothing, .clEnqueueNDRangeKernel = (void *)nothing};
    static cl_icd_dispatch *platform = &table;
    if (count)
        *count = 1;
    if (room)
        platforms[0] = &platform;
    return CL_SUCCESS;
}

__declspec(dllexport) void *CL_API_CALL clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)list : NULL;
}

#else

enum { ROUNDS = 41, PAIRS = 1000000, MAX_LOADERS = 8 };

/* Nanoseconds a call, in turns on this many platforms. A platform serves as an object of any type. */
static double time_calls(HMODULE loader, cl_uint turns) {
    __typeof__(clGetPlatformIDs) *list = (void *)GetProcAddress(loader, "clGetPlatformIDs");
    __typeof__(clSetKernelArg) *set = (void *)GetProcAddress(loader, "clSetKernelArg");
    __typeof__(clEnqueueNDRangeKernel) *launch = (void *)GetProcAddress(loader, "clEnqueueNDRangeKernel");
    void *objects[2] = {NULL, NULL};
    if (!list || list(2, (cl_platform_id *)objects, NULL) != CL_SUCCESS || !objects[1]) {
        fputs("two copies of the driver have to be registered\n", stderr);
        exit(1);
    }
    LARGE_INTEGER start, end, frequency;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&start);
    for (unsigned i = 0; i < PAIRS; i++) {
        void *object = objects[i & (turns - 1)];
        set(object, 0, 0, NULL);
        launch(object, object, 1, NULL, NULL, NULL, 0, NULL, NULL);
    }
    QueryPerformanceCounter(&end);
    return 1e9 * (end.QuadPart - start.QuadPart) / frequency.QuadPart / (2 * PAIRS);
}

int main(int count, char **arguments) {
    double best[MAX_LOADERS][2] = {{0}};
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 1; i < count && i < MAX_LOADERS; i++) {
            for (int turns = 1; turns <= 2; turns++) {
                double time = time_calls(LoadLibraryA(arguments[i]), turns), *kept = &best[i][turns - 1];
                *kept = round == 0 || time < *kept ? time : *kept;
            }
        }
    }
    for (int i = 1; i < count && i < MAX_LOADERS; i++)
        printf("%.2f ns on one platform, %.2f ns on two: %s\n", best[i][0], best[i][1], arguments[i]);
    return 0;
}

#endif
