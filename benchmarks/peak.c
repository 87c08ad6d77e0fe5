/* Prints one core's float32 peak in GFLOP/s: the best of many short bursts of independent multiply-adds. */
#include <stdio.h>
#include <time.h>

#define SUMS 12
#define STEPS 200000

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(void) {
    double best = 0;
    for (int burst = 0; burst < 500; burst++) {
        vec sums[SUMS] = {0}, factor = 1e-3f + (vec){0};
        double start = nanoseconds();
        for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
            for (int i = 0; i < SUMS; i++) __asm__ volatile("vfmadd231ps %1, %1, %0" : "+v"(sums[i]) : "v"(factor));
        }
        double rate = 2.0 * LANES * SUMS * STEPS / (nanoseconds() - start);
        if (rate > best) best = rate;
    }
    printf("%.1f\n", best);
}
