/* Makes its first call on a thread with 16 KiB of stack, or the least that the system allows. */
#include "api.h"
#include <pthread.h>
#include <unistd.h>

static void *ask(void *count) {
    clGetPlatformIDs(0, NULL, count);
    return NULL;
}

int main(void) {
    unsigned count = 0;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, 16 << 10) != 0)
        pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN));
    if (pthread_create(&thread, &attributes, ask, &count) != 0)
        return 2;
    pthread_join(thread, NULL);
    return count == 0;
}
