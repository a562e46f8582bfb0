// Prints each signal that it gets, and ends when its input does.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void say(int signal) {
    char line[] = {'0' + signal / 10, '0' + signal % 10, '\n'};
    if (write(1, line, sizeof line) < 0) _exit(1);
}

int main(void) {
    int caught[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    struct sigaction action = {.sa_handler = say, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    for (int i = 0; i < sizeof caught / sizeof *caught; i++) sigaction(caught[i], &action, NULL);
    dprintf(1, "%d\n", getpid());
    while (getchar() != EOF) {}
    return 7;
}
