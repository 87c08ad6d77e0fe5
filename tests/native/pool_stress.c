/* Many short jobs on pools of several sizes, for ThreadSanitizer. Each task must run once, and its plain
 * writes must be visible to the caller and to the next job's tasks. */
#include <stdio.h>
#include <unistd.h>

#include "../../native/native.h"

#define JOBS 20000
#define MAX_TASKS 37

typedef struct {
    int runs[MAX_TASKS], count;
} job;

static void count_run(void *context, int64_t index) {
    job *current = context;
    current->runs[current->count - 1 - index]++;
}

int main(void) {
    for (int threads = 1; threads <= 8; threads++) {
        gc_pool *pool = gc_pool_create(threads);
        for (int number = 0; number < JOBS; number++) {
            job current = {.count = number % (MAX_TASKS + 1)};
            pool_run(pool, count_run, &current, current.count);
            for (int i = 0; i < MAX_TASKS; i++) {
                if (current.runs[i] == (i < current.count)) continue;
                fprintf(stderr, "%d threads, job %d: task %d ran %d times\n", threads, number, i, current.runs[i]);
                return 1;
            }
            if (number % 500 == 0) usleep(2000); /* lets the workers fall asleep */
        }
        gc_pool_destroy(pool);
    }
    printf("%d jobs on each of 1 to 8 threads\n", JOBS);
}
