// Shows the problems that no common program shows on demand. The first argument names one.
#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (64 << 20)
static char data[1 << 20] __attribute__((aligned(4096)));

static void reopen(void) {
    for (int line = 0; line < 3000; line++) {
        int fd = open("data", O_WRONLY | O_APPEND);
        assert(write(fd, data, 20) == 20 && close(fd) == 0);
    }
}

static void backward(void) {
    int fd = open("data", O_RDONLY);
    for (long block = 1000; block > 0; block--) assert(pread(fd, data, 8192, block * 8192) == 8192);
}

static void misaligned(void) {
    assert(write(open("data", O_WRONLY | O_DIRECT), data + 1, 1 << 19) < 0);
    assert(write(open("data", O_WRONLY), data + 1, 1 << 19) > 0);
}

static void flush_each(void) {
    int fd = open("data", O_WRONLY | O_TRUNC);
    for (int line = 0; line < 1500; line++) assert(write(fd, data, 64) == 64 && fsync(fd) == 0);
}

static volatile char *map(int advice) {
    char *start = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open("data", O_RDWR), 0);
    assert(start != MAP_FAILED && madvise(start, SIZE, advice) == 0);
    return start;
}

static long scattered(long index) {
    return index * 7919 * getpagesize() % SIZE;
}

static void store(void) {
    volatile char *start = map(MADV_RANDOM);
    for (long index = 0; index < 1000; index++) start[scattered(index)] = 1;
}

// The program asks for these reads itself.
static void load_and_store(void) {
    volatile char *start = map(MADV_RANDOM);
    for (long index = 0; index < 1000; index++) start[scattered(index)] += 1;
}

static void look_up(void) {
    volatile char *start = map(MADV_NORMAL);
    for (long index = 0; index < 200; index++) start[scattered(index * index)];
}

int main(int count, char **words) {
#define SCENE(name) if (strcmp(words[1], #name) == 0) return name(), 0
    SCENE(reopen);
    SCENE(backward);
    SCENE(misaligned);
    SCENE(flush_each);
    SCENE(store);
    SCENE(load_and_store);
    SCENE(look_up);
    abort();
}
