/* A driver that exports OpenCL's own functions. With ICD it also hands out clIcdGetPlatformIDsKHR, and its objects
   have a table. Without, they start with something else. */
#include "api.h"
#include <string.h>

#ifdef ICD
static void *table[] = {clGetPlatformIDs, clGetPlatformInfo, clGetDeviceIDs, clGetDeviceInfo, [255] = NULL};
#else
static char table[] = "no table";
#endif
static void *platform[2] = {table}, *device[2] = {table};

static int is(handle asked, void **object) { return (uintptr_t)asked == (uintptr_t)object; }

static int say(const char *text, size_t room, void *value, size_t *size) {
    if (size)
        *size = strlen(text) + 1;
    if (value && room <= strlen(text))
        return -30;
    if (value)
        strcpy(value, text);
    return 0;
}

static int give(handle one, unsigned room, handle *list, unsigned *count) {
    if (room)
        *list = one;
    if (count)
        *count = 1;
    return 0;
}

int clGetPlatformIDs(unsigned room, handle *list, unsigned *count) { return give(platform, room, list, count); }

int clGetPlatformInfo(handle asked, unsigned name, size_t room, void *value, size_t *size) {
    return !is(asked, platform) ? -32 : say(name == PLATFORM_NAME ? "vendor" : "cl_khr_icd", room, value, size);
}

int clGetDeviceIDs(handle asked, uint64_t type, unsigned room, handle *list, unsigned *count) {
    return !is(asked, platform) || !(type & 4) ? -1 : give(device, room, list, count);
}

int clGetDeviceInfo(handle asked, unsigned name, size_t room, void *value, size_t *size) {
    return !is(asked, device) || name != DEVICE_NAME ? -30 : say("gpu", room, value, size);
}

#ifdef ICD
void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? clGetPlatformIDs : NULL;
}
#endif
