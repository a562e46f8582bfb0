// Makes a seeded sequence of calls on the files "data" and "other", and prints each result.
// usage: random_calls SEED COUNT
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLOTS 3
#define LONGEST 300000

static unsigned long state;
static char source[2 * LONGEST], sink[LONGEST];
static int fds[SLOTS] = {-1, -1, -1};

static long below(long limit) {
    state = state * 6364136223846793005UL + 1442695040888963407UL;
    return (state >> 33) % limit;
}

static long some_length(void) {
    long kind = below(50);
    return kind == 0 ? below(LONGEST) : kind < 6 ? 4096 * below(4) : below(6000);
}

static long digest(const char *bytes, long len) {
    unsigned long sum = len;
    for (long i = 0; i < len; i++) sum = sum * 31 + bytes[i];
    return len < 0 ? len : (long)(sum >> 1);
}

static long reopen(int slot) {
    int flags[] = {O_RDWR, O_RDWR, O_RDWR, O_RDWR, O_RDWR, O_WRONLY, O_RDONLY, O_RDWR | O_APPEND};
    // The last slot is a second open of a file, and is usually closed again.
    const char *name = (slot < 2 ? slot : below(2)) ? "other" : "data";
    close(fds[slot]);
    return (fds[slot] = slot == 2 && below(4) ? -1 : open(name, flags[below(8)])) < 0;
}

static long burst(int fd, long offset, int at_cursor) {
    long total = 0;
    for (long left = below(120); left > 0; left--) {
        long len = some_length();
        const char *bytes = source + below(LONGEST);
        long done = at_cursor ? write(fd, bytes, len) : pwrite(fd, bytes, len, offset);
        if (done < 0) return done;
        total += done, offset += done;
        if (below(20) == 0 && offset > 3000) offset -= below(3000);
    }
    return total;
}

// These end coalescing for good, so they come only late.
static long share(int fd, long len) {
    if (below(2)) {
        if (fork() == 0) _exit(write(fd, source, len) < 0);
        return wait(NULL) < 0;
    }
    char *mapped = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
    return mapped == MAP_FAILED ? -1 : digest(mapped, 4096);
}

static long step(int is_late) {
    int slot = below(SLOTS), fd = fds[slot];
    long offset = below(1 << 20), len = some_length();
    struct stat found;
    switch (below(20)) {
    case 0: case 1: case 2: case 3: return burst(fd, 0, 1);
    case 4: case 5: case 6: return burst(fd, offset, 0);
    case 7: case 8: return lseek(fd, offset, SEEK_SET);
    case 9: return lseek(fd, -below(5000), SEEK_CUR);
    case 10: return digest(sink, read(fd, sink, len));
    case 11: return digest(sink, pread(fd, sink, LONGEST, offset));
    case 12: return writev(fd, (struct iovec[]){{source + 7, len}, {source, 9}}, 2);
    case 13: return ftruncate(fd, 4096 + 2 * offset);
    case 14: return fstat(fd, &found) < 0 ? -1 : found.st_size;
    case 15: return copy_file_range(fds[0], &offset, fds[1], NULL, len, 0);
    case 16: return close(fds[2]), (fds[2] = dup(fds[below(2)])) < 0;
    case 17: return is_late ? share(fd, len) : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, len);
    default: return reopen(slot);
    }
}

int main(int argc, char **argv) {
    state = atol(argv[1]);
    long count = atol(argv[2]);
    for (size_t i = 0; i < sizeof source; i++) source[i] = below(256);
    fds[0] = open("data", O_RDWR), fds[1] = open("other", O_RDWR);
    for (long i = 0; i < count; i++) {
        long result = step(i > count * 9 / 10);
        printf("%ld: %ld %d\n", i, result, result < 0 ? errno : 0);
    }
}
