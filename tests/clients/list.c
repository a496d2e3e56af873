/* Prints the name of each platform. */
#include "api.h"
#include <stdio.h>

int main(void) {
    handle platforms[16];
    unsigned count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (unsigned i = 0; i < count && i < 16; i++) {
        char name[256];
        if (clGetPlatformInfo(platforms[i], PLATFORM_NAME, sizeof name, name, NULL) != 0)
            return 1;
        puts(name);
    }
    return 0;
}
