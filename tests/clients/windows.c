/* A Windows program. It fails unless clmux is its loader, and then does what its argument says. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

typedef cl_int(CL_API_CALL *LoaderInfo)(cl_uint, size_t, void *, size_t *);
typedef cl_mem(CL_API_CALL *FromBuffer)(cl_context, cl_mem_flags, void *, cl_int *);

static int is_clmux(void) {
    enum { LOADER_NAME = 3 };
    char name[64] = "";
    LoaderInfo ask = (LoaderInfo)clGetExtensionFunctionAddressForPlatform(NULL, "clGetICDLoaderInfoOCLICD");
    return ask && ask(LOADER_NAME, sizeof name, name, NULL) == CL_SUCCESS && strcmp(name, "clmux") == 0;
}

static void list(void) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint i = 0; i < count && i < 16; i++) {
        char name[256] = "";
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        puts(name);
    }
}

static cl_context new_context(void) {
    cl_device_id device = NULL;
    clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    return clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

/* It is still making calls when the process ends. */
static DWORD WINAPI never_stop(void *context) {
    while (clRetainContext(context) == CL_SUCCESS)
        clReleaseContext(context);
    return 0;
}

int main(int count, char **arguments) {
    const char *what = count > 1 ? arguments[1] : "list";
    if (!is_clmux())
        return 9;
    if (strcmp(what, "list") == 0) {
        list();
    } else if (strcmp(what, "loader") == 0) {
        char path[1024] = "";
        GetModuleFileNameA(GetModuleHandleA("OpenCL.dll"), path, sizeof path);
        puts(path);
        return 7;
    } else if (strcmp(what, "direct3d") == 0) {
        FromBuffer make = (FromBuffer)clGetExtensionFunctionAddressForPlatform(NULL, "clCreateFromD3D11BufferKHR");
        cl_int status = 1;
        make(new_context(), CL_MEM_READ_ONLY, NULL, &status);
        printf("%d\n", status);
    } else if (strcmp(what, "misuse") == 0) {
        cl_context context = new_context();
        clReleaseContext(context);
        printf("%d\n", clReleaseContext(context));
    } else if (strcmp(what, "bad-pointer") == 0) {
        printf("%d\n", clCreateContext(NULL, 0, (const cl_device_id *)0x12340, NULL, NULL, NULL) == NULL);
    } else if (strcmp(what, "leave-threads") == 0) {
        cl_context context = new_context();
        for (int i = 0; i < 4; i++)
            CreateThread(NULL, 0, never_stop, context, 0, NULL);
        Sleep(30);
    }
    return 0;
}
