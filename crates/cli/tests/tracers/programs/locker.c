// locker flock|posix|ofd [hold]: locks the file `lock`. With `hold`, says so and keeps it.
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int main(int count, char **words) {
    int file = open("lock", O_RDWR | O_CREAT, 0600);
    struct flock whole = {.l_type = F_WRLCK};
    int command = strcmp(words[1], "ofd") ? F_SETLKW : F_OFD_SETLKW;
    if (strcmp(words[1], "flock") ? fcntl(file, command, &whole) : flock(file, LOCK_EX))
        return 1;
    if (count > 2 && write(1, "\n", 1) == 1)
        pause();
    return 0;
}
