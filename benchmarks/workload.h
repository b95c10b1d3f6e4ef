/* The loop that both simulators run, so that they do the same work around each all_reduce. */
#ifndef RANKWISE_BENCHMARKS_WORKLOAD_H
#define RANKWISE_BENCHMARKS_WORKLOAD_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { ELEMENTS = 256, VARIANTS = 16, WARM_UP_STEPS = 5 };

/* Inputs and sums are windows on two tables, so that filling and checking take little of the time
 * that is measured. They are small whole numbers, exact in any order on up to 60,000 ranks. */
struct Workload {
  float inputs[ELEMENTS + VARIANTS];
  float sums[ELEMENTS + VARIANTS];
};

static inline void prepare_workload(struct Workload* workload, int ranks) {
  const int odd_ranks = ranks / 2;
  for (int i = 0; i < ELEMENTS + VARIANTS; ++i) {
    workload->inputs[i] = (float)i;
    workload->sums[i] = (float)(ranks * i + odd_ranks);
  }
}

static inline void fill_step(const struct Workload* workload, float* data, int rank, int step) {
  memcpy(data, workload->inputs + step % VARIANTS + rank % 2, ELEMENTS * sizeof(float));
}

static inline bool is_sum_of_step(const struct Workload* workload, const void* data, int step) {
  const void* expected = workload->sums + step % VARIANTS;
  return memcmp(data, expected, ELEMENTS * sizeof(float)) == 0;
}

/* Each simulator has one thread and never sleeps, so on an idle machine this is wall time. */
static inline double processor_seconds(void) {
  struct timespec now;
  /* The parentheses get past SMPI's macro of this name, which gives simulated time. */
  (clock_gettime)(CLOCK_PROCESS_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline void print_measurement(int ranks, int steps, double seconds) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("rank_operations_per_second %.0f\npeak_kib %ld\n", (double)ranks * steps / seconds,
         usage.ru_maxrss);
}

#endif
