// Moves known amounts through the rarer families of calls, each into a file of its own.
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

static char buffer[4096];

static int create(const char *name) { return open(name, O_RDWR | O_CREAT | O_TRUNC, 0644); }

int main(void) {
    int source = open("data", O_RDONLY), ends[2], file;
    struct iovec halves[] = {{buffer, 1024}, {buffer, 3072}};
    assert(pipe(ends) == 0);

    assert(copy_file_range(source, NULL, create("copied"), NULL, 8192, 0) == 8192);
    assert(sendfile(create("sent"), source, NULL, 12288) == 12288);
    assert(splice(source, NULL, ends[1], NULL, 16384, 0) == 16384);
    assert(splice(ends[0], NULL, create("spliced"), NULL, 16384, 0) == 16384);

    file = create("vectored");
    assert(writev(file, halves, 2) == 4096 && pwritev(file, halves, 2, 4096) == 4096);
    assert(readv(file, halves, 2) == 4096 && preadv(file, halves, 2, 0) == 4096);
    for (int turn = 0; turn < 200; turn++) assert(pwritev2(file, halves, 2, 0, RWF_DSYNC) == 4096);

    file = create("draft");
    assert(write(file, buffer, 4096) == 4096 && rename("draft", "final") == 0);
    assert(write(file, buffer, 4096) == 4096 && fsync(file) == 0);

    FILE *stream = fopen("stdio", "w");
    for (int line = 0; line < 1000; line++) fprintf(stream, "%9d\n", line);
    return fclose(stream);
}
