/* The little of OpenCL that these clients use, so that they build without its headers. */
#include <stddef.h>
#include <stdint.h>

typedef void *handle;

enum { PLATFORM_NAME = 0x0902, DEVICE_NAME = 0x102B };
#define ALL_DEVICES UINT32_MAX

int clGetPlatformIDs(unsigned room, handle *list, unsigned *count);
int clGetPlatformInfo(handle platform, unsigned name, size_t room, void *value, size_t *size);
int clGetDeviceIDs(handle platform, uint64_t type, unsigned room, handle *list, unsigned *count);
int clGetDeviceInfo(handle device, unsigned name, size_t room, void *value, size_t *size);
handle clCreateContext(const intptr_t *properties, unsigned count, const handle *devices, void *notify,
                       void *data, int *status);
handle clCreateCommandQueue(handle context, handle device, uint64_t properties, int *status);
handle clCreateBuffer(handle context, uint64_t flags, size_t size, void *host, int *status);
handle clCreateProgramWithSource(handle context, unsigned count, const char **texts, const size_t *lengths,
                                 int *status);
int clBuildProgram(handle program, unsigned count, const handle *devices, const char *options, void *notify,
                   void *data);
handle clCreateKernel(handle program, const char *name, int *status);
int clSetKernelArg(handle kernel, unsigned index, size_t size, const void *value);
int clEnqueueNDRangeKernel(handle queue, handle kernel, unsigned dimensions, const size_t *offset,
                           const size_t *global, const size_t *local, unsigned count, const handle *waits,
                           handle *event);
int clEnqueueReadBuffer(handle queue, handle buffer, unsigned blocking, size_t offset, size_t size, void *host,
                        unsigned count, const handle *waits, handle *event);
int clReleaseEvent(handle event);
int clReleaseKernel(handle kernel);
int clReleaseProgram(handle program);
int clReleaseMemObject(handle buffer);
int clReleaseCommandQueue(handle queue);
int clReleaseContext(handle context);
