// reader MANNER PATH SEED COUNT [lease]: makes COUNT cold reads, one at a time, in an order that SEED
// gives, and then prints the bytes that it made the device read itself.
//
//   scatter   8 KiB reads from all over the file PATH
//   map       the same through a mapping
//   files     the first 4 KiB of PATH/0, PATH/1 and so on, shuffled; with a SEED of 0, in turn
//   sparse    the same for every fortieth file, in turn
//
// It rests between reads, so that a helper gets a CPU on a busy machine too.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE = 8192, REST_MICROSECONDS = 100 };
static char buffer[PIECE];

static long *shuffled(long count, int seed) {
    long *numbers = malloc(count * sizeof *numbers);
    srandom(seed);
    for (long i = 0; i < count; i++) {
        long other = seed ? random() % (i + 1) : i;
        numbers[i] = numbers[other];
        numbers[other] = i;
    }
    return numbers;
}

static void read_files(const char *directory, int seed, long count, long step) {
    long *numbers = shuffled(count, seed);
    for (long i = 0; i < count; i += step, usleep(REST_MICROSECONDS)) {
        char path[4096];
        struct stat about;
        snprintf(path, sizeof path, "%s/%05ld", directory, numbers[i]);
        if (lstat(path, &about) || !S_ISREG(about.st_mode) || !(about.st_mode & S_IROTH)) continue;
        int fd = open(path, O_RDONLY);
        if (read(fd, buffer, 4096) < 0) exit(1);
        close(fd);
    }
}

static void read_pieces(const char *path, int seed, long count, int is_mapped, int has_lease) {
    int fd = open(path, O_RDONLY);
    // Nothing catches SIGIO, so whoever breaks the lease kills this program.
    if (fd < 0 || (has_lease && fcntl(fd, F_SETLEASE, F_WRLCK))) exit(1);
    long size = lseek(fd, 0, SEEK_END), *numbers = shuffled(size / PIECE, seed);
    volatile char *map = is_mapped ? mmap(0, size, PROT_READ, MAP_SHARED, fd, 0) : 0;
    if (map) madvise((void *)map, size, MADV_RANDOM);
    for (long i = 0; i < count; i++, usleep(REST_MICROSECONDS)) {
        if (map) buffer[0] = map[numbers[i] * PIECE];
        else if (pread(fd, buffer, PIECE, numbers[i] * PIECE) != PIECE) exit(1);
    }
}

int main(int argc, char **argv) {
    int seed = atoi(argv[3]);
    long count = atol(argv[4]);
    if (!strcmp(argv[1], "files")) read_files(argv[2], seed, count, 1);
    else if (!strcmp(argv[1], "sparse")) read_files(argv[2], 0, count, 40);
    else read_pieces(argv[2], seed, count, !strcmp(argv[1], "map"), argc > 5);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_inblock * 512);
}
