/* Says that it is ready, and then how many SIGRTMIN came before SIGRTMIN + 1. Such signals are never merged. */
#include <signal.h>
#include <stdio.h>

int main(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigaddset(&set, SIGRTMIN + 1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    puts("ready");
    fflush(stdout);
    int count = 0;
    while (sigwaitinfo(&set, NULL) != SIGRTMIN + 1)
        count++;
    printf("%d\n", count);
    return 0;
}
