/* Makes a call that the checks refuse, and then ends as its argument says: return, _exit, kill or exec. */
#include "api.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    handle device = NULL;
    clGetDeviceIDs(NULL, ALL_DEVICES, 1, &device, NULL);
    handle context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    clReleaseContext(context);
    clReleaseContext(context);
    const char *end = count > 1 ? arguments[1] : "return";
    if (strcmp(end, "_exit") == 0)
        _exit(0);
    if (strcmp(end, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(end, "exec") == 0)
        execlp("true", "true", NULL);
    return 0;
}
