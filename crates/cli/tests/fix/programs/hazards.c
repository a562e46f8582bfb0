// Each scenario meets one way in which held bytes could be lost, misplaced or missed.
// usage: hazards SCENARIO, in a directory with the files "data" and "other".
// It prints what it observes, which must be the same with and without the shim.
#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #condition), _exit(99)))
#define PIECE 100
// A static program, which the shim cannot enter.
#define OUTSIDER "busybox"
#define SHOW_DATA OUTSIDER " md5sum data"

static int fd;
static char got[4096];

// A system call that no hook sees.
static long unseen(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#endif
}

static void put(int to, char letter, int pieces) {
    char piece[PIECE];
    memset(piece, letter, PIECE);
    while (pieces--) MUST(write(to, piece, PIECE) == PIECE);
}

static void show(const char *bytes, long len) {
    unsigned long sum = len;
    for (long i = 0; i < len; i++) sum = sum * 31 + bytes[i];
    printf("%ld %lx\n", len, sum);
}

// What the kernel has, without giving the shim a chance to catch up.
static void show_kernels(int from) { show(got, unseen(SYS_pread64, from, (long)got, sizeof got, 0)); }

static void await_child(void) {
    int status;
    MUST(wait(&status) > 0 && status == 0);
}

// Unwritten bytes are the premise of every other scenario.
static void is_held(void) { show_kernels(fd); }

static void by_return(void) {}
static void by_exit(void) { exit(0); }
static void by_underscore_exit(void) { _exit(0); }
static void by_quick_exit(void) { quick_exit(0); }
static void by_raw_exit(void) { unseen(SYS_exit_group, 0, 0, 0, 0); }
static void by_abort(void) { abort(); }
static void by_crash(void) { *(volatile char *)got = *(volatile char *)8; }
static void by_sigkill(void) { unseen(SYS_kill, getpid(), SIGKILL, 0, 0); }
static void write_late(void) { put(fd, 'z', 3); }
static void in_atexit(void) { atexit(write_late); }

static void by_execv(void) { execvp(OUTSIDER, (char *[]){OUTSIDER, "md5sum", "data", NULL}); }
static void by_execl(void) {
    execlp(OUTSIDER, OUTSIDER, "md5sum", "data", "data", "data", "data", "data", "data", "other", NULL);
}
static void by_system(void) { MUST(system(SHOW_DATA) == 0); put(fd, 'b', 5); show_kernels(fd); }
static void by_popen(void) {
    FILE *child = popen(SHOW_DATA, "r");
    show(got, fread(got, 1, sizeof got, child));
    MUST(pclose(child) == 0);
}
static void by_posix_spawn(void) {
    MUST(posix_spawnp(NULL, OUTSIDER, NULL, NULL, (char *[]){OUTSIDER, "md5sum", "data", NULL}, environ) == 0);
    await_child();
}
static void by_vfork(void) {
    if (vfork() == 0) by_execv(), _exit(1);
    await_child();
    put(fd, 'b', 5);
}
static void by_fork(void) {
    if (fork() == 0) put(fd, 'c', 7), lseek(fd, 0, SEEK_SET), put(fd, 'd', 1), exit(0);
    await_child();
    put(fd, 'b', 5);
}

static void shared_cursor(void) {
    int copy = dup(fd);
    for (int i = 0; i < 5; i++) put(copy, 'b', 3), put(fd, 'c', 2);
    printf("%ld\n", unseen(SYS_lseek, copy, 0, SEEK_CUR, 0));
    lseek(copy, 150, SEEK_SET);
    put(fd, 'd', 1);
}
static void reuse(void) {
    MUST(unseen(SYS_openat, AT_FDCWD, (long)"other", O_RDWR, 0) == fd);
    put(fd, 'b', 5);
    MUST(pwrite(fd, "ccc", 3, 2000) == 3);
}
static void reuse_after_close(void) { close(fd), reuse(); }
static void reuse_after_close_range(void) { MUST(close_range(fd, fd, 0) == 0), reuse(); }
static void reuse_after_fclose(void) { fclose(fdopen(fd, "r+")), reuse(); }
static void reuse_after_raw_close(void) { unseen(SYS_close, fd, 0, 0, 0), reuse(); }
static void reuse_by_pwrite_after_raw_close(void) {
    unseen(SYS_close, fd, 0, 0, 0);
    MUST(unseen(SYS_openat, AT_FDCWD, (long)"other", O_RDWR, 0) == fd);
    MUST(pwrite(fd, "ccc", 3, 2000) == 3);
}
static void reuse_after_dup2(void) { dup2(open("other", O_RDWR), fd), put(fd, 'b', 5); }

static void append_flag(void) { fcntl(fd, F_SETFL, O_APPEND), put(fd, 'b', 5); }
static void past_the_end(void) {
    lseek(fd, -250, SEEK_END);
    put(fd, 'b', 5);
    printf("%ld\n", unseen(SYS_lseek, fd, 0, SEEK_END, 0));
}
static void by_read(void) { show(got, pread(fd, got, sizeof got, 0)); }
static void by_writev(void) { MUST(pwritev(fd, &(struct iovec){"bbb", 3}, 1, 50) == 3); }
static void by_mmap(void) {
    char *mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    show(mapped, 4096);
    put(fd, 'b', 5);
    show(mapped, 4096);
    mapped[2100] = 'c';
}
static void second_open(void) {
    int second = open("data", O_RDWR);
    show_kernels(second);
    put(fd, 'b', 5);
    show_kernels(second);
}
static void by_fopen(void) {
    FILE *stream = fopen("data", "r");
    put(fd, 'b', 5);
    show(got, fread(got, 1, sizeof got, stream));
}
static void by_dprintf(void) { lseek(fd, 50, SEEK_SET), dprintf(fd, "%d %.2f", 7, 2.5); }
static void by_stdout(void) {
    dup2(fd, 1), close(fd), put(1, 'b', 5), lseek(1, 2050, SEEK_SET);
    printf("%9000s", "c");
    put(1, 'd', 5);
}
static void by_aio(void) {
    struct aiocb request = {.aio_fildes = fd, .aio_buf = got, .aio_nbytes = sizeof got};
    MUST(aio_read(&request) == 0);
    while (aio_error(&request) == EINPROGRESS) sched_yield();
    show(got, aio_return(&request));
}
static void by_libc_syscall(void) { show(got, syscall(SYS_pread64, fd, got, sizeof got, 0)); }
static void by_sendfile(void) { MUST(sendfile(open("other", O_WRONLY), fd, &(off_t){0}, 4096) == 4096); }
static void by_copy_file_range(void) {
    MUST(copy_file_range(open("other", O_RDONLY), NULL, fd, &(off64_t){50}, 500, 0) == 500);
}
static void by_splice(void) {
    int ends[2];
    MUST(pipe(ends) == 0 && splice(fd, &(off64_t){0}, ends[1], NULL, 4096, 0) == 4096);
    show(got, read(ends[0], got, sizeof got));
}
static void by_message(void) {
    int ends[2];
    MUST(pipe(ends) == 0 && write(ends[1], "!", 1) == 1);
    show_kernels(fd);
}

static void by_ftruncate(void) { MUST(ftruncate(fd, 50) == 0 && ftruncate(fd, 9000) == 0); }
static void by_truncate(void) { MUST(truncate("data", 50) == 0 && truncate("data", 9000) == 0); }
static void by_open_truncate(void) { MUST(ftruncate(open("data", O_WRONLY | O_TRUNC), 9000) == 0); }
static void by_raw_truncate(void) { unseen(SYS_ftruncate, fd, 50, 0, 0); }
static void by_punch(void) { MUST(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 10, 500) == 0); }
static void by_stat(void) { MUST(stat("data", &(struct stat){}) == 0), show_kernels(fd); }
// glibc keeps these for programs that were built against older versions.
#if defined(__x86_64__)
#define STAT_VERSION 1
#else
#define STAT_VERSION 0
#endif
static long call_old(const char *name, long a, long b, long c, long d) {
    int (*function)(int, long, long, long, long) = dlsym(RTLD_DEFAULT, name);
    MUST(function != NULL);
    return function(STAT_VERSION, a, b, c, d);
}
static void by_old_stat(void) {
    const char *names[] = {"__xstat", "__xstat64", "__lxstat", "__lxstat64", "__fxstat", "__fxstat64"};
    for (int i = 0; i < 6; i++) {
        MUST(call_old(names[i], i < 4 ? (long)"data" : fd, (long)got, 0, 0) == 0), show_kernels(fd);
        put(fd, 'b', 2);
    }
    MUST(call_old("__fxstatat", AT_FDCWD, (long)"data", (long)got, 0) == 0), show_kernels(fd);
}
extern ssize_t __pread64(int, void *, size_t, off64_t), __pwrite64(int, const void *, size_t, off64_t);
static void by_alias(void) {
    MUST(__pwrite64(fd, "bbb", 3, 50) == 3);
    show(got, __pread64(fd, got, sizeof got, 0));
}
static void by_libc_handle(void) {
    int (*flush)(int) = dlsym(dlopen("libc.so.6", RTLD_NOW), "fsync");
    put(fd, 'b', 5);
    MUST(flush(fd) == 0), show_kernels(fd);
}
static void by_numbered_calls(void) {
    long calls[][2] = {{SYS_fsync}, {SYS_fdatasync}, {SYS_sync_file_range}, {SYS_syncfs}, {SYS_read},
                       {SYS_ftruncate, 900000}, {SYS_lseek}};
    for (int i = 0; i < 7; i++) {
        MUST(syscall(calls[i][0], fd, calls[i][1], 0L, 0L) == 0), show_kernels(fd);
        put(fd, 'b' + i, 2);
    }
    int reader = unseen(SYS_openat, AT_FDCWD, (long)"data", O_RDONLY, 0);
    MUST(syscall(SYS_close, fd) == 0), show_kernels(reader);
}
static void by_futimens(void) {
    struct stat found;
    MUST(futimens(fd, (struct timespec[]){{1000}, {1000}}) == 0 && close(fd) == 0);
    MUST(stat("data", &found) == 0);
    printf("%ld\n", found.st_mtime);
}
static void by_rename(void) {
    MUST(rename("data", "moved") == 0), show_kernels(fd);
    put(fd, 'b', 5);
    MUST(rename("moved", "data") == 0);
}
static void by_fsync(void) { MUST(fsync(fd) == 0), show_kernels(fd); }
static void by_fsync_elsewhere(void) {
    MUST(fdatasync(unseen(SYS_openat, AT_FDCWD, (long)"data", O_RDONLY, 0)) == 0), show_kernels(fd);
}
static void by_syncfs(void) { MUST(syncfs(open(".", O_RDONLY)) == 0), show_kernels(fd); }
static void synchronous_writes(void) {
    close(fd);
    fd = open("data", O_RDWR | O_DSYNC);
    put(fd, 'b', 5), show_kernels(fd);
}

static void locks_are_kept(void) {
    struct flock lock = {.l_type = F_WRLCK};
    MUST(fcntl(fd, F_SETLK, &lock) == 0);
    put(fd, 'b', 5), show_kernels(fd);
    MUST(stat("data", &(struct stat){}) == 0);
    // fopen makes the shim look the file up, which must not cost the lock.
    MUST(fopen("data", "r") != NULL && fflush(stdout) == 0);
    if (fork() == 0) {
        MUST(fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK);
        exit(0);
    }
    await_child();
}
static void by_flock(void) { MUST(flock(fd, LOCK_EX) == 0), put(fd, 'b', 5), show_kernels(fd); }
static void lease_is_kept(void) {
    MUST(fcntl(fd, F_SETLEASE, F_WRLCK) == 0);
    put(fd, 'b', 5);
    printf("%d\n", fcntl(fd, F_GETLEASE));
}
static void errno_is_kept(void) {
    errno = 77;
    put(fd, 'b', 4000);
    MUST(pread(fd, got, 1, 0) == 1 && errno == 77);
    MUST(write(fd, NULL, 5) == -1 && errno == EFAULT);
    MUST(pwrite(fd, "a", 1, -5) == -1 && errno == EINVAL);
}

static void bad_buffers(void) {
    long page = getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(mprotect(pages + page, page, PROT_NONE) == 0);
    char *buffers[] = {(char *)8, (char *)-50, pages + page};
    for (int i = 0; i < 3; i++) {
        MUST(write(fd, buffers[i], PIECE) == -1 && errno == EFAULT);
        put(fd, 'b', 2);
        MUST(pwrite(fd, buffers[i], PIECE, lseek(fd, 0, SEEK_CUR)) == -1 && errno == EFAULT);
        put(fd, 'c', 2);
    }
    printf("%zd\n", write(fd, pages, 3 * page));
    printf("%ld\n", lseek(fd, 0, SEEK_CUR));
}

static void *write_own_part(void *part) {
    char piece[PIECE];
    memset(piece, 'b' + (long)part, PIECE);
    for (long i = 0; i < 1500; i++) MUST(pwrite(fd, piece, PIECE, ((long)part * 1500 + i) * PIECE) == PIECE);
    return NULL;
}
static void *write_at_cursor(void *unused) { return put(fd, 'b', 1500), unused; }
static void in_threads(void *(*work)(void *)) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (long i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
static void threads_apart(void) { in_threads(write_own_part); }
static void *write_both_sizes(void *part) {
    static const char large[200000];
    for (int i = 0; i < 300; i++)
        if ((long)part == 0) put(fd, 'b', 5);
        else MUST(pwrite(fd, large, sizeof large, (long)part * sizeof large) == sizeof large);
    return NULL;
}
static void threads_of_both_sizes(void) { in_threads(write_both_sizes); }
static void threads_on_one_cursor(void) { in_threads(write_at_cursor); }

static volatile int rounds, cleanups;
static void clean_up(void *unused) { cleanups++; }
static void *write_forever(void *unused) {
    pthread_cleanup_push(clean_up, NULL);
    for (;; rounds++)
        for (int i = 0; i < 50; i++) MUST(pwrite(fd, "bbbbb", 5, i * 5) == 5);
    pthread_cleanup_pop(0);
}
static void cancellation(void) {
    for (int i = 0; i < 10; i++) {
        pthread_t thread;
        rounds = 0;
        pthread_create(&thread, NULL, write_forever, NULL);
        while (rounds < 2) sched_yield();
        pthread_cancel(thread), pthread_join(thread, NULL);
    }
    printf("%d\n", cleanups);
    put(fd, 'c', 5);
}

static volatile sig_atomic_t signals;
static sigjmp_buf way_out;
static void tick(void (*handler)(int), int microseconds) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}
static void write_and_read(int unused) {
    char byte, wanted = 'A' + signals++ % 26;
    MUST(pwrite(fd, &wanted, 1, 900001) == 1 && pread(fd, &byte, 1, 900001) == 1 && byte == wanted);
}
static void signal_handlers(void) {
    tick(write_and_read, 300);
    for (char letter = 'b'; signals < 200; letter ^= 1) {
        lseek(fd, 0, SEEK_SET), put(fd, letter, 40);
        MUST(pread(fd, got, 4000, 0) == 4000 && got[0] == letter && !memcmp(got, got + 1, 3999));
    }
    tick(SIG_IGN, 0);
    lseek(fd, 0, SEEK_SET), put(fd, 'd', 40);
    MUST(pwrite(fd, "!", 1, 900001) == 1);
}
static void jump_out(int unused) { siglongjmp(way_out, 1); }
static void jumps_out_of_handlers(void) {
    if (sigsetjmp(way_out, 1) == 0) tick(jump_out, 100);
    while (lseek(fd, 0, SEEK_CUR) < 900000) put(fd, 'b', 1);
    tick(SIG_IGN, 0);
}

// Lowering the limit behind the shim's back makes the write that it still owes fail.
static void fail_late(void) {
    signal(SIGXFSZ, SIG_IGN);
    unseen(SYS_prlimit64, 0, RLIMIT_FSIZE, (long)&(struct rlimit){1000, RLIM_INFINITY}, 0);
}
static void say(int result) { printf("%s\n", result < 0 ? strerror(errno) : "ok"); }
static void error_reaches_calls(void) {
    fail_late();
    say(pread(fd, got, 1, 0)), say(pwrite(fd, "b", 1, 0)), say(fsync(fd)), say(fsync(fd)), say(close(fd));
}
static void error_reaches_numbered_calls(void) {
    fail_late();
    say(syscall(SYS_pread64, fd, got, 1L, 0L)), say(syscall(SYS_pwrite64, fd, "b", 1L, 0L));
    say(syscall(SYS_fsync, fd)), say(syscall(SYS_fsync, fd)), say(syscall(SYS_close, fd));
}
static void overwritten_unseen(void) {
    // A coarse clock must tick for the change to show in the file's time.
    unseen(SYS_nanosleep, (long)&(struct timespec){0, 20000000}, 0, 0, 0);
    unseen(SYS_pwrite64, fd, (long)"newer", 5, 0);
}
static void error_at_exit(void) { fail_late(); }
static void changed_after_death(void) {
    unseen(SYS_pwrite64, fd, (long)"newer", 5, unseen(SYS_lseek, fd, 0, SEEK_END, 0));
    by_sigkill();
}
static void idle(void) {
    while (unseen(SYS_pread64, fd, (long)got, 1, 0) == 1 && got[0] != 'a') sched_yield();
}

#define S(name) {#name, name}
static const struct { const char *name; void (*run)(void); } scenarios[] = {
    S(is_held), S(by_return), S(by_exit), S(by_underscore_exit), S(by_quick_exit), S(by_raw_exit),
    S(by_abort), S(by_crash), S(by_sigkill), S(in_atexit), S(by_execv), S(by_execl), S(by_system),
    S(by_popen), S(by_posix_spawn), S(by_vfork), S(by_fork), S(shared_cursor), S(reuse_after_close),
    S(reuse_after_close_range), S(reuse_after_fclose), S(reuse_after_raw_close),
    S(reuse_by_pwrite_after_raw_close), S(reuse_after_dup2), S(append_flag), S(past_the_end),
    S(by_read), S(by_writev), S(by_mmap), S(second_open), S(by_fopen), S(by_dprintf), S(by_stdout),
    S(by_aio), S(by_libc_syscall), S(by_sendfile), S(by_copy_file_range), S(by_splice), S(by_message),
    S(by_ftruncate), S(by_truncate), S(by_open_truncate), S(by_raw_truncate), S(by_punch), S(by_stat),
    S(by_futimens), S(by_rename), S(by_fsync), S(by_fsync_elsewhere), S(by_syncfs),
    S(synchronous_writes), S(locks_are_kept), S(by_flock), S(lease_is_kept), S(errno_is_kept),
    S(threads_apart), S(threads_on_one_cursor), S(cancellation), S(signal_handlers),
    S(jumps_out_of_handlers), S(error_reaches_calls), S(error_at_exit), S(changed_after_death), S(idle),
    S(by_old_stat), S(by_alias), S(by_libc_handle), S(by_numbered_calls), S(bad_buffers),
    S(threads_of_both_sizes), S(error_reaches_numbered_calls), S(overwritten_unseen),
};

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0) continue;
        MUST((fd = open("data", O_RDWR)) >= 0);
        put(fd, 'a', 20);
        scenarios[i].run();
        return 0;
    }
    MUST(!"a known scenario");
}
