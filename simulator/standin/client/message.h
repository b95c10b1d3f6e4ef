/* Between the stand-in libraries and the hub in `rankwise`. A call crosses as its name and the
 * words of its arguments, and the hub reads and writes whatever those point to. Each message
 * follows its length, a uint64_t.
 *
 * A few names are the link's own. A process opens a connection that lasts as long as it does with
 * "process" (its id, and that of a parent which had used the libraries), and sends "exit" (its
 * status) there. Each thread opens another with "thread" (the process's id and its own).
 * There "heap" gives the line that a stamp of the heap's tracker stands for. */
#ifndef RANKWISE_STANDIN_MESSAGE_H
#define RANKWISE_STANDIN_MESSAGE_H

#include <stdint.h>

enum { STANDIN_WORDS = 8, STANDIN_LAST_ERROR_BYTES = 1024 };

/* Device memory is the hub's. Its addresses start here, where no process can map anything. */
#define STANDIN_DEVICE_BASE UINT64_C(0x00D0000000000000)

/* Then come the call's name, its file and any number of NAME=VALUE, each ended by a zero. */
typedef struct standin_request {
  uint64_t words[STANDIN_WORDS];
  uint32_t line;
  int16_t capture_mode;
  uint16_t device; /* the thread's current one */
} standin_request;

typedef struct standin_answer {
  int32_t result;
  int32_t device_count; /* 0 until the process's runtime has started */
} standin_answer;

#endif
