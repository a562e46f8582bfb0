// mapper populate|willneed|lock|buffer: has the kernel read the 1 MiB file of that name, in that way,
// through a mapping that the program itself never touches.
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 1 << 20 };

int main(int count, char **words) {
    const char *way = words[1];
    int flags = MAP_SHARED | (strcmp(way, "populate") ? 0 : MAP_POPULATE);
    char *data = mmap(NULL, BYTES, PROT_READ, flags, open(way, O_RDONLY), 0);
    if (!strcmp(way, "willneed"))
        return madvise(data, BYTES, MADV_WILLNEED);
    if (!strcmp(way, "lock"))
        return mlock(data, BYTES);
    if (!strcmp(way, "buffer"))
        return write(creat("out", 0600), data, BYTES) != BYTES;
    return data == MAP_FAILED;
}
