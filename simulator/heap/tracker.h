/* What the heap tracker, preloaded into a simulated program, tells the `sim` plugin. */
#ifndef RANKWISE_HEAP_TRACKER_H
#define RANKWISE_HEAP_TRACKER_H

#include <stddef.h>
#include <stdint.h>

enum { RW_HEAP_FRAMES = 4 };

typedef struct rw_heap_tracker {
  /* The stamp of the live allocation that holds the bytes, or 0. */
  uint16_t (*stamp_at)(uintptr_t begin, uintptr_t end);
  /* The return addresses of the call that `stamp` stands for, innermost first and padded with 0.
   * NULL if the stamp was never given out. */
  const uintptr_t* (*frames_of)(uint16_t stamp);
  /* A number for that call which is the same in every run of the program. */
  uint32_t (*key_of)(uint16_t stamp);
} rw_heap_tracker;

#define RW_HEAP_TRACKER_SYMBOL "rankwise_heap_tracker"

#endif
