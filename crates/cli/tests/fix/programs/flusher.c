// flusher MANNER DIRECTORY COUNT: flushes COUNT times, and fails if any flush does.
//
//   files     writes, flushes and renames a file each time, then flushes the directory
//   signals   flushes one file, while a signal with no SA_RESTART arrives all the time
//   others    makes each kind of flush that is never deferred
//   listened  sets a seccomp listener, as a container's manager may, and runs the other arguments
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define CHECK(is_fine) ((is_fine) ? (void)0 : (perror(#is_fine), exit(1)))

static volatile long signals;
static void count_signal(int signal) { signals++; }

static void files(long count) {
    for (long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%ld", i);
        int fd = open("new", O_WRONLY | O_CREAT | O_TRUNC, 0666);
        CHECK(dprintf(fd, "%3000ld", i) == 3000);
        CHECK(!(i % 3 == 0 ? fsync(fd) : i % 3 == 1 ? fdatasync(fd) : sync_file_range(fd, 0, 0, 7)));
        CHECK(!close(fd) && !rename("new", name));
    }
    CHECK(!fsync(open(".", O_RDONLY)));
    CHECK(fsync(999) && errno == EBADF);
}

static void under_signals(long count) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, 0);
    int fd = open("signalled", O_WRONLY | O_CREAT, 0666);
    for (long i = 0; i < count; i++) {
        // Each is timed anew, so that they fall all over the call and cannot starve it.
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + i % 40}, 0);
        CHECK(!fsync(fd));
    }
    CHECK(signals > 0);
}

static void others(long count) {
    int fd = open("other", O_RDWR | O_CREAT | O_DSYNC, 0666);
    CHECK(!ftruncate(fd, 4096));
    char *map = mmap(0, 4096, PROT_WRITE, MAP_SHARED, fd, 0);
    for (long i = 0; i < count; i++) {
        CHECK(pwrite(fd, "a", 1, 0) == 1);
        map[1]++;
        CHECK(!msync(map, 4096, MS_SYNC));
        map[2]++;
        CHECK(!syncfs(fd));
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "listened")) {
        struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                               &(struct sock_fprog){1, &allow});
        CHECK(listener >= 0 && dup(listener) >= 0 && !execvp(argv[2], argv + 2));
    }
    CHECK(!chdir(argv[2]));
    (!strcmp(argv[1], "files") ? files : !strcmp(argv[1], "signals") ? under_signals : others)(atol(argv[3]));
}
