// Makes known calls on known files. The first argument names the scene, and known_calls.rs holds
// the counts that each one must give.
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static char data[1 << 16];
static char *self;

static int create(const char *name) {
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0666);
    assert(fd >= 0);
    return fd;
}

static void put(int fd, int calls, int len) {
    for (int call = 0; call < calls; call++) assert(write(fd, data, len) == len);
}

static void families(void) {
    int fd = create("a");
    struct iovec parts[] = {{data, 100}, {data, 200}};
    put(fd, 10, 1000);
    assert(pwrite(fd, data, 50, 20000) == 50);
    assert(writev(fd, parts, 2) == 300);
    assert(pwritev(fd, parts, 2, 500) == 300);
    assert(pwritev2(fd, parts, 2, -1, 0) == 300);
    assert(fsync(fd) == 0 && fdatasync(fd) == 0);
    lseek(fd, 0, SEEK_SET);
    assert(read(fd, data, 4096) == 4096);
    assert(readv(fd, parts, 2) == 300);
    assert(preadv(fd, parts, 2, 7) == 300);
    assert(pread(fd, data, 4096, 20000) == 50);
}

// A long run of small calls, with a short read at its end and calls on a pipe in between.
static void stream(void) {
    int fd = create("a"), ends[2];
    assert(pipe(ends) == 0);
    for (int round = 0; round < 1000; round++) {
        put(fd, 1, 7);
        put(ends[1], 1, 3);
        assert(read(ends[0], data, 3) == 3);
    }
    lseek(fd, 0, SEEK_SET);
    while (read(fd, data, 13) > 0) {}
}

static void descriptors(void) {
    int a = create("a"), b = create("b"), copy = dup(a);
    put(copy, 1, 10);
    dup2(b, copy);
    put(copy, 2, 10);
    close(a);
    assert(create("c") == a);
    put(a, 3, 10);
    put(fcntl(b, F_DUPFD, 100), 4, 10);
    close(a);
    assert(unlink("c") == 0 && create("d") == a);
    put(a, 5, 10);
    put(open("a", O_WRONLY | O_APPEND), 6, 10);
}

static void *worker(void *fd) {
    put((int)(long)fd, 100, 64);
    return NULL;
}

static void *exec_from_thread(void *unused) {
    execl(self, self, "inherited", NULL);
    abort();
}

static void family_tree(void) {
    int a = create("a");
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, worker, (void *)(long)a);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    dup2(create("b"), 20);
    if (fork() == 0) {
        put(20, 3, 10);
        _exit(0);
    }
    if (vfork() == 0) {
        execl(self, self, "inherited", NULL);
        _exit(1);
    }
    while (wait(NULL) > 0) {}
    pthread_create(&threads[0], NULL, exec_from_thread, NULL);
    pause();
}

static void copies(void) {
    int a = create("a"), b = create("b"), c = create("c"), ends[2];
    off_t at = 0;
    put(a, 1, 30000);
    assert(copy_file_range(a, &at, b, NULL, 10000, 0) == 10000);
    assert(sendfile(c, a, &at, 5000) == 5000);
    assert(pipe(ends) == 0);
    assert(splice(a, &at, ends[1], NULL, 2000, 0) == 2000);
    assert(splice(ends[0], NULL, c, NULL, 2000, 0) == 2000);
}

static void stdio(void) {
    FILE *out = fopen("a", "w");
    setvbuf(out, data, _IOFBF, 4096);
    for (int byte = 0; byte < 10 * 4096; byte++) fputc('x', out);
    fclose(out);
}

static void ignore(int signal) {}

static void signals(void) {
    struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    struct itimerval often = {{0, 5000}, {0, 5000}};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    put(create("a"), 2000, 100);
}

static void renamed(void) {
    int fd = create("draft");
    put(fd, 2, 100);
    assert(rename("draft", "a") == 0);
    put(fd, 3, 100);
    assert(fsync(fd) == 0);
}

static void cold(void) {
    put(open("cold", O_WRONLY), 1000, 1000);
}

// Slow enough for a sampler to see all of it.
static void steady(void) {
    int fd = create("a");
    for (int round = 0; round < 100; round++) {
        put(fd, 20, 100);
        usleep(5000);
    }
    usleep(500000);
}

int main(int count, char **words) {
    self = words[0];
#define SCENE(name) if (strcmp(words[1], #name) == 0) return name(), 0
    SCENE(families);
    SCENE(stream);
    SCENE(descriptors);
    SCENE(family_tree);
    SCENE(copies);
    SCENE(stdio);
    SCENE(signals);
    SCENE(renamed);
    SCENE(cold);
    SCENE(steady);
    assert(strcmp(words[1], "inherited") == 0);
    put(20, 5, 10);
}
