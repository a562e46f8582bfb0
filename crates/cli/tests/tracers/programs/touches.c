// touches WAY FILE [wait]: uses a file through a shared mapping. With `wait`, it maps the file, closes it,
// prints a line, and goes on once it has read one.
//   store   replaces every page, with read-ahead off, and flushes
//   update  reads every page and then changes it, with read-ahead off
//   pick    reads 256 pages in no order, with read-ahead off
//   sample  reads a page in each mebibyte, in no order
//   scan    reads every page in order
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **words) {
    const char *way = words[1];
    int stores = !strcmp(way, "store"), updates = !strcmp(way, "update"), picks = !strcmp(way, "pick");
    int file = open(words[2], stores || updates ? O_RDWR : O_RDONLY);
    long size = lseek(file, 0, SEEK_END), page = getpagesize();
    char *mapping = mmap(NULL, size, PROT_READ | (stores || updates ? PROT_WRITE : 0), MAP_SHARED, file, 0), line;
    if (mapping == MAP_FAILED || close(file))
        return 1;
    if (stores || updates || picks)
        madvise(mapping, size, MADV_RANDOM);
    if (count > 3 && (write(1, "\n", 1) != 1 || read(0, &line, 1) < 0))
        return 1;
    volatile char *data = mapping;
    int is_scattered = picks || !strcmp(way, "sample");
    long step = picks ? size / 256 : is_scattered ? 1 << 20 : page, steps = size / step;
    // With a power of two of steps, this sequence visits each once, and has no steady stride.
    for (long turn = 0; turn < steps; turn++) {
        long at = step * (is_scattered ? (turn * (turn + 1) / 2 * 37) % steps : turn);
        if (!stores)
            line = data[at];
        if (stores || updates)
            data[at] = 1;
    }
    return stores && msync(mapping, size, MS_SYNC);
}
