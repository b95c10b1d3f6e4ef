/* The stand-in libnccl. All but these few calls go to the hub as they are. */
#include <stddef.h>

#include "link.h"

#include "nccl_calls.inc"

typedef struct unique_id {
  char bytes[128];
} unique_id;

STANDIN_EXPORT int ncclCommInitRank(void** comm, int size, unique_id id, int rank) {
  return CALL_HUB("ncclCommInitRank", (word)comm, (word)size, (word)&id, (word)rank);
}

STANDIN_EXPORT int ncclCommInitRankConfig(void** comm, int size, unique_id id, int rank,
                                          void* config) {
  return CALL_HUB("ncclCommInitRankConfig", (word)comm, (word)size, (word)&id, (word)rank,
                  (word)config);
}

STANDIN_EXPORT const char* ncclGetLastError(void) {
  static _Thread_local char text[STANDIN_LAST_ERROR_BYTES];
  CALL_HUB("ncclGetLastError", (word)text);
  return text;
}

STANDIN_EXPORT const char* ncclGetErrorString(int result) {
  static const char* const meanings[] = {"no error",
                                         "unhandled cuda error",
                                         "unhandled system error",
                                         "internal error",
                                         "invalid argument",
                                         "invalid usage",
                                         "a remote process has exited or the network has failed",
                                         "operation in progress"};
  const size_t known = sizeof meanings / sizeof *meanings;
  return result >= 0 && (size_t)result < known ? meanings[result] : "unknown result code";
}
