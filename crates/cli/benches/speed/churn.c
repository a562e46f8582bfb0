// churn PROCESSES FILES SECONDS: starts that many processes, evenly over that time. Each writes one
// block straight to each of FILES new files, and deletes them.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char block[4096] __attribute__((aligned(4096)));

static int write_files(long process, long files) {
    for (long file = 0; file < files; file++) {
        char name[64];
        snprintf(name, sizeof name, "file-%ld-%ld", process, file);
        int fd = open(name, O_WRONLY | O_CREAT | O_DIRECT, 0600);
        if (write(fd, block, sizeof block) != sizeof block || close(fd) || unlink(name)) return 1;
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    long processes = atol(argv[1]), step_ns = atol(argv[3]) * 1000000000L / processes;
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long process = 0; process < processes; process++) {
        if (fork() == 0) _exit(write_files(process, atol(argv[2])));
        int status;
        if (wait(&status) < 0 || status != 0) return 1;
        due.tv_nsec += step_ns;
        due.tv_sec += due.tv_nsec / 1000000000L;
        due.tv_nsec %= 1000000000L;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    return 0;
}
