// ring FILE: reads the first 64 blocks of a file through io_uring, last first.
#include <fcntl.h>
#include <liburing.h>

int main(int count, char **words) {
    static char block[4096];
    struct io_uring ring;
    struct io_uring_cqe *result;
    int file = open(words[1], O_RDONLY);
    if (io_uring_queue_init(4, &ring, 0) || posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM))
        return 1;
    for (int index = 63; index >= 0; index--) {
        io_uring_prep_read(io_uring_get_sqe(&ring), file, block, sizeof block, index * sizeof block);
        if (io_uring_submit_and_wait(&ring, 1) != 1 || io_uring_wait_cqe(&ring, &result) || result->res != sizeof block)
            return 1;
        io_uring_cqe_seen(&ring, result);
    }
}
