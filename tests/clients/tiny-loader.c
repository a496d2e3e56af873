/* A loader that reads the one folder VENDORS, from the last name to the first, and does not sort its platforms. */
#include "api.h"
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static handle platform_in(const char *manifest) {
    char text[4096];
    snprintf(text, sizeof text, "%s/%s", VENDORS, manifest);
    FILE *file = fopen(text, "r");
    if (!file)
        return NULL;
    void *driver = fscanf(file, "%4095[^\n]", text) == 1 ? dlopen(text, RTLD_NOW) : NULL;
    fclose(file);
    void *(*look_up)(const char *) = driver ? dlsym(driver, "clGetExtensionFunctionAddress") : NULL;
    __typeof__(clGetPlatformIDs) *list = look_up ? look_up("clIcdGetPlatformIDsKHR") : NULL;
    handle platform = NULL;
    if (list)
        list(1, &platform, NULL);
    return platform;
}

int clGetPlatformIDs(unsigned room, handle *list, unsigned *count) {
    struct dirent **names = NULL;
    *count = 0;
    for (int i = scandir(VENDORS, &names, NULL, alphasort) - 1; i >= 0; i--) {
        handle platform = platform_in(names[i]->d_name);
        if (platform && (*count)++ < room)
            list[*count - 1] = platform;
        free(names[i]);
    }
    free(names);
    return 0;
}

int clGetPlatformInfo(handle platform, unsigned name, size_t room, void *value, size_t *size) {
    __typeof__(clGetPlatformInfo) *ask = (*(void ***)platform)[1];
    return ask(platform, name, room, value, size);
}
