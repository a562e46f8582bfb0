//! Programs whose calls are known.

/// 3,000 writes of 1,000 bytes over the file `data`.
pub const OVERWRITE: &str =
    "dd if=/dev/zero of=data bs=1000 count=3000 conv=notrunc,fsync status=none";

/// Threads and a child share a file, and the program chatters on standard error meanwhile.
pub const BUSY_SOURCE: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
static int shared, ends[2];
static char bytes[4096] = "\") = 7 <unfinished ...>\n\xff, [";
static void ignore(int signal) {}
static void *work(void *lane) {
    for (long n = 0; n < 50; n++) {
        pwrite(shared, bytes, 100, (long)lane * 5000 + n * 100);
        if (n % 10 == 0) write(2, "12 done(", 8), write(2, "a line\n", 7);
    }
    write(ends[1], bytes, 1);
    return 0;
}
int main(void) {
    pthread_t threads[2];
    mkdir("sub", 0777), chdir("sub"), pipe(ends);
    signal(SIGUSR1, ignore), raise(SIGUSR1);
    shared = open("../sha>red, é", O_RDWR | O_CREAT | O_TRUNC, 0666);
    for (long n = 0; n < 2; n++) pthread_create(&threads[n], 0, work, (void *)n);
    for (int n = 0; n < 2; n++) read(ends[0], bytes + 99, 1), pthread_join(threads[n], 0);
    int copy = dup(shared);
    if (!fork()) {
        struct iovec parts[] = {{bytes, 3}, {bytes, 4}};
        close(shared), writev(copy, parts, 2), fdatasync(copy), _exit(0);
    }
    wait(0);
    while (read(shared, bytes, sizeof bytes) > 0) {}
    return fsync(copy);
}
"#;
pub const BUSY_FILE: &str = "sha>red, é";
pub const BUSY_COUNTS: [u64; 5] = [4, 9993, 101, 10_007, 2];
