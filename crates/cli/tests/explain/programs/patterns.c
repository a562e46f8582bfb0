// usage: patterns NAME bad|good. Each works on the file "data", badly or well.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, MIB = 1 << 20 };
static char buffer[MIB + PAGE] __attribute__((aligned(PAGE)));
static int bad;

#define MUST(done) ((done) ? (void)0 : (perror(#done), exit(1)))

static int open_data(int flags) {
    int file = open("data", flags, 0644);
    MUST(file >= 0);
    return file;
}

static char *map_data(int file, int protection, int flags) {
    char *map = mmap(NULL, lseek(file, 0, SEEK_END), protection, flags, file, 0);
    MUST(map != MAP_FAILED);
    return map;
}

// A different page of 16,384 for each number, in no order.
static long scattered(long number) {
    return (number * number * 2 + number * 6007) % 16384 * PAGE;
}

__attribute__((noinline)) void put_sector(int file, long offset) {
    MUST(pwrite(file, buffer, !bad && offset % PAGE == 0 ? PAGE : 512, offset) > 0);
}

static void sectors(void) {
    int file = open_data(O_WRONLY);
    for (long offset = 0; offset < 4 * MIB; offset += 512) put_sector(file, offset);
}

static void reused_log(void) {
    MUST(rename("old", "data") == 0);
    int file = open_data(O_WRONLY | (bad ? 0 : O_TRUNC));
    MUST(fallocate(file, 0, 0, 2 * MIB) == 0);
    for (int entry = 0; entry < 300; entry++) {
        MUST(write(file, buffer, 3000 + entry) > 0);
        MUST(fdatasync(file) == 0);
    }
}

static void touch_each(int flags) {
    for (int number = 0; number < 1000; number++) {
        char name[16];
        sprintf(name, "data/%03d", number);
        int file = open(name, O_WRONLY | flags);
        MUST(write(file, buffer, 64) == 64 && close(file) == 0);
    }
}

static void headers(void) { touch_each(0); }
static void tails(void) { touch_each(O_APPEND); }

static void stores(int flags) {
    int file = open_data(O_RDWR);
    char *map = map_data(file, PROT_READ | PROT_WRITE, flags);
    madvise(map, 64 * MIB, MADV_RANDOM);
    for (long page = 0; page < 1000; page++) {
        if (bad) memset(map + scattered(page), 1, PAGE);
        else MUST(pwrite(file, buffer, PAGE, scattered(page)) == PAGE);
    }
    MUST(msync(map, 64 * MIB, MS_SYNC) == 0);
}

static void shared_stores(void) { stores(MAP_SHARED); }
static void private_stores(void) { stores(MAP_PRIVATE); }

static void rewrite(int len) {
    int file = open_data(O_WRONLY | O_CREAT);
    for (int turn = 0; turn < 500; turn++) {
        MUST(pwrite(file, buffer, len, 0) == len);
        if (bad || turn == 499) MUST(fsync(file) == 0);
    }
}

static void checkpoint(void) { rewrite(8); }
static void page_checkpoint(void) { rewrite(PAGE); }

static void log_lines(void) {
    int file = open_data(O_WRONLY | O_CREAT | O_APPEND);
    for (int line = 0; line < 300; line++) {
        MUST(write(file, buffer, 100) == 100);
        if (bad) MUST(fdatasync(file) == 0);
    }
}

static void lookups(void) {
    volatile char *map = map_data(open_data(O_RDONLY), PROT_READ, MAP_SHARED);
    if (!bad) madvise((void *)map, 64 * MIB, MADV_RANDOM);
    for (long page = 0; page < 100; page++) (void)map[scattered(page)];
}

static void mapped_scan(void) {
    volatile char *map = map_data(open_data(O_RDONLY), PROT_READ, MAP_SHARED);
    if (!bad) madvise((void *)map, 64 * MIB, MADV_SEQUENTIAL);
    for (long offset = 0; offset < 64 * MIB; offset += PAGE) (void)map[offset];
}

static void scan(long first, long step) {
    int file = open_data(O_RDONLY);
    for (long turn = 0; turn < 1024; turn++) {
        for (long ahead = 0; !bad && turn % 32 == 0 && ahead < 32; ahead++)
            posix_fadvise(file, first + (turn + ahead) * step, 8192, POSIX_FADV_WILLNEED);
        MUST(pread(file, buffer, 8192, first + turn * step) == 8192);
    }
}

static void backward(void) { scan(1023 * 8192, -8192); }
static void strided(void) { scan(PAGE, 65536); }

static void random_reads(void) {
    int file = open_data(O_RDONLY);
    for (long page = 0; page < 1000; page++) MUST(pread(file, buffer, PAGE, scattered(page)) == PAGE);
}

static void bytes(void) {
    int file = open_data(O_RDONLY);
    while (read(file, buffer, bad ? 1 : 65536) > 0) {}
}

static void reopen(void) {
    int file = open_data(O_WRONLY | O_CREAT | O_APPEND);
    for (int line = 0; line < 10000; line++) {
        MUST(write(file, buffer, 1000) == 1000);
        if (bad) close(file), file = open_data(O_WRONLY | O_APPEND);
    }
}

static void direct(void) {
    int file = open_data(O_WRONLY | O_CREAT | O_DIRECT), cached = open_data(O_WRONLY);
    // Probing for the alignment is no fault.
    MUST(pwrite(file, buffer, 100, 0) < 0 && errno == EINVAL);
    for (long offset = 0; offset < 8 * MIB; offset += MIB)
        if (pwrite(file, buffer + bad, MIB, offset) < 0) MUST(pwrite(cached, buffer + bad, MIB, offset) == MIB);
}

static void reread(void) {
    int file = open_data(O_RDONLY);
    if (!bad) posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    while (read(file, buffer, MIB) > 0) {}
}

int main(int count, char **words) {
    bad = count > 2 && !strcmp(words[2], "bad");
#define PATTERN(name) if (!strcmp(words[1], #name)) return name(), 0;
    PATTERN(sectors) PATTERN(reused_log) PATTERN(shared_stores) PATTERN(private_stores) PATTERN(checkpoint)
    PATTERN(page_checkpoint) PATTERN(log_lines) PATTERN(lookups) PATTERN(mapped_scan) PATTERN(backward)
    PATTERN(strided) PATTERN(random_reads) PATTERN(bytes) PATTERN(reopen) PATTERN(direct) PATTERN(reread)
    PATTERN(headers) PATTERN(tails)
    return 2;
}
