/* Opens the first loader among its arguments that exists, and prints the name of each platform. */
#include "api.h"
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *loader = NULL;
    for (int i = 1; i < count && !loader; i++)
        loader = dlopen(arguments[i], RTLD_NOW);
    if (!loader)
        return 3;
    __typeof__(clGetPlatformIDs) *list = dlsym(loader, "clGetPlatformIDs");
    __typeof__(clGetPlatformInfo) *ask = dlsym(loader, "clGetPlatformInfo");
    handle platforms[16];
    unsigned found = 0;
    list(16, platforms, &found);
    for (unsigned i = 0; i < found && i < 16; i++) {
        char name[256];
        if (ask(platforms[i], PLATFORM_NAME, sizeof name, name, NULL) != 0)
            return 1;
        puts(name);
    }
    return 0;
}
