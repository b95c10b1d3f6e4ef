/* What the stand-in libcudart and libnccl share: the way to the hub. */
#ifndef RANKWISE_STANDIN_LINK_H
#define RANKWISE_STANDIN_LINK_H

#include <stdint.h>

#include "message.h"

#define STANDIN_EXPORT __attribute__((visibility("default")))

typedef uint64_t word;

typedef struct standin_thread {
  int socket; /* -1 until it is connected */
  int device;
  int device_count;
  int capture_mode;
} standin_thread;

STANDIN_EXPORT standin_thread* rankwise_standin_thread(void);

/* Blocks until the hub answers. Ends the process if the hub has ended the run. */
STANDIN_EXPORT int rankwise_standin_call(const char* name, const void* return_address,
                                         const word words[STANDIN_WORDS]);

/* Tells the hub which malloc or new these bytes are from, so that it knows their fill. */
STANDIN_EXPORT void rankwise_standin_describe_heap(word begin, word bytes);

#define CALL_HUB(name, ...) \
  rankwise_standin_call(name, __builtin_return_address(0), (word[STANDIN_WORDS]){__VA_ARGS__})

/* Every argument of a call that the hub covers is an integer or a pointer, and so fills a register
 * or a stack slot. The hub ignores the words beyond the last. */
#define FORWARD(name)                                                                       \
  STANDIN_EXPORT int name(word a, word b, word c, word d, word e, word f, word g, word h) { \
    return CALL_HUB(#name, a, b, c, d, e, f, g, h);                                         \
  }

#endif
