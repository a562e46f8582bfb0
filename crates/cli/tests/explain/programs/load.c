// Small loads that standard tools cannot make. Usage: load NAME COUNT, on the file named `data`.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static char block[1 << 20] __attribute__((aligned(4096)));

static long check(long result, const char *what) {
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static int open_data(int flags) { return check(open("data", flags, 0644), "data"); }

static void scatter(int flags, long bytes, long count) {
    int file = open_data(O_RDONLY | flags);
    long places = lseek(file, 0, SEEK_END) / bytes;
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    while (count--)
        check(pread(file, block, bytes, random() % places * bytes), "pread");
}

static void touch_pages(long count) {
    int file = open_data(O_RDONLY);
    long bytes = lseek(file, 0, SEEK_END);
    volatile char *map = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0);
    madvise((void *)map, bytes, MADV_RANDOM);
    while (count--)
        (void)map[random() % bytes];
}

static void commit(long count) {
    int file = open_data(O_WRONLY);
    for (long at = 0; at < count; at++) {
        check(pwrite(file, block, 16384, at * 16384), "pwrite");
        check(fdatasync(file), "fdatasync");
        usleep(5000);
    }
}

static void save(const char *name, int flags, long count) {
    while (count--) {
        int file = check(open(name, O_WRONLY | O_CREAT | flags, 0644), name);
        check(write(file, block, flags & O_APPEND ? 64 : sizeof block), "write");
        check(fsync(file), "fsync");
        close(file);
        check(rename(name, "data"), "rename");
    }
}

static void append(long count) {
    int file = open_data(O_WRONLY | O_APPEND | O_CREAT);
    while (count--) {
        check(write(file, block, 4096), "write");
        usleep(2000);
    }
}

static void poll_name(const char *name, long count) {
    struct stat status;
    while (count--)
        stat(name, &status);
}

int main(int argc, char **argv) {
    const char *name = argv[1];
    long count = atol(argv[2]);
    if (!strcmp(name, "scatter")) scatter(0, 8192, count);
    else if (!strcmp(name, "scatter-large")) scatter(0, 65536, count);
    else if (!strcmp(name, "scatter-direct")) scatter(O_DIRECT, 4096, count);
    else if (!strcmp(name, "touch-pages")) touch_pages(count);
    else if (!strcmp(name, "commit")) commit(count);
    else if (!strcmp(name, "save-by-rename")) save("draft", O_TRUNC, count);
    else if (!strcmp(name, "save-in-place")) save("data", 0, count);
    else if (!strcmp(name, "save-changes")) save("data", O_APPEND, count);
    else if (!strcmp(name, "append")) append(count);
    else if (!strcmp(name, "stat")) poll_name("data", count);
    else if (!strcmp(name, "stat-absent")) poll_name("absent/data", count);
    else return 2;
    return 0;
}
