// crowd THREADS WRITES even|uneven: once it has read a line or the end of its input, each thread makes that
// many small writes to a file of its own. They are of 8 bytes, or of 1, 2, 3 and 10 in turn.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long writes;
static int is_even;
static pthread_barrier_t start;

static void *work(void *number) {
    static const int sizes[] = {1, 2, 3, 10};
    char name[32] = "";
    sprintf(name, "part%ld", (long)number);
    int file = creat(name, 0600);
    pthread_barrier_wait(&start);
    for (long turn = 0; turn < writes; turn++)
        if (write(file, name, is_even ? 8 : sizes[turn % 4]) < 0)
            exit(1);
    return NULL;
}

int main(int count, char **words) {
    long threads = atol(words[1]);
    pthread_t all[threads];
    writes = atol(words[2]);
    is_even = words[3][0] == 'e';
    // So many busy threads would starve the other tests.
    if (nice(19) < 0)
        return 1;
    getchar();
    pthread_barrier_init(&start, NULL, threads);
    for (long number = 0; number < threads; number++)
        if (pthread_create(&all[number], NULL, work, (void *)number))
            return 1;
    for (long number = 0; number < threads; number++)
        pthread_join(all[number], NULL);
}
