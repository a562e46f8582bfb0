// usage: scan FILE read|write CALL_BYTES STEP_BYTES [PREPARATION]
// Goes through the file with pread or pwrite: backward if the step is negative, at random if it is 0.
// It ends by printing the bytes that it made the device read itself.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #condition), _exit(99)))

static char bytes[2 << 20] __attribute__((aligned(65536)));

static long device_read_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_inblock * 512;
}

int main(int argc, char **argv) {
    int is_write = !strcmp(argv[2], "write");
    long len = atol(argv[3]), step = atol(argv[4]);
    const char *preparation = argc > 5 ? argv[5] : "";
#define IS(name) !strcmp(preparation, name)
    int fd = open(argv[1], (is_write ? O_RDWR : O_RDONLY) | (IS("direct") ? O_DIRECT : 0));
    MUST(fd >= 0);
    if (IS("lease")) MUST(fcntl(fd, F_SETLEASE, F_WRLCK) == 0);
    if (IS("locks")) MUST(flock(fd, LOCK_EX) == 0 && lockf(fd, F_LOCK, 0) == 0);
    if (IS("wait")) MUST(read(0, bytes, 1) >= 0);

    long size = lseek(fd, 0, SEEK_END), before = device_read_bytes();
    long end = IS("written") ? lseek(fd, 0, SEEK_HOLE) : size, calls = step ? (end - len) / labs(step) + 1 : 10000;
    memset(bytes, 'n', len);
    for (long call = 0; call < calls; call++) {
        long offset = step > 0 ? call * step : step < 0 ? end - len + call * step : random() % (end / len) * len;
        MUST((is_write ? pwrite(fd, bytes, len, offset) : pread(fd, bytes, len, offset)) == len);
        if (IS("sync")) MUST(fdatasync(fd) == 0);
    }
    if (IS("fsync")) MUST(fsync(fd) == 0);
    printf("%ld\n", device_read_bytes() - before);

    if (IS("lease")) MUST(fcntl(fd, F_GETLEASE) == F_WRLCK);
    if (IS("locks")) {
        int status;
        if (fork() == 0) _exit(lockf(fd, F_TEST, 0) == 0);
        MUST(wait(&status) > 0 && status == 0);
        MUST(close(fd) == 0 && flock(open(argv[1], O_RDONLY), LOCK_EX | LOCK_NB) == 0);
    }
}
