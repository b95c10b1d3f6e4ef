/* The loop that both simulators run, so that they do the same work around each all_reduce. */
#ifndef RANKWISE_BENCHMARKS_WORKLOAD_H
#define RANKWISE_BENCHMARKS_WORKLOAD_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

enum { ELEMENTS = 256, WARM_UP_STEPS = 5 };

/* Small whole numbers, whose sum is exact in any order on up to 60,000 ranks. */
static inline void fill_step(float* data, int rank, int step) {
  const int offset = rank % 2 + step % 16;
  for (int i = 0; i < ELEMENTS; ++i) data[i] = (float)(offset + i);
}

static inline bool is_sum_of_step(const float* data, int ranks, int step) {
  const int odd_ranks = ranks / 2;
  int expected = odd_ranks + ranks * (step % 16);
  int wrong = 0;
  for (int i = 0; i < ELEMENTS; ++i, expected += ranks) wrong |= data[i] != (float)expected;
  return !wrong;
}

static inline double real_seconds(void) {
  struct timespec now;
  /* The parentheses get past SMPI's macro of this name, which gives simulated time. */
  (clock_gettime)(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline void print_measurement(int ranks, int steps, double seconds) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("rank_operations_per_second %.0f\npeak_kib %ld\n", (double)ranks * steps / seconds,
         usage.ru_maxrss);
}

#endif
