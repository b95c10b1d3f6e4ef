/* The table that a backend plugin gives to Rankwise.
 *
 * A plugin named NAME is a shared library `librankwise-NAME.so` that exports rw_plugin_entry(). It
 * does not link Rankwise and is never unloaded. It needs to move bytes with send and recv; the core
 * validates calls, compares them across ranks and composes every collective that it lacks.
 *
 * Threads. The core never overlaps `submit`, `progress` and `abort` on one group, though it calls
 * them from any thread, including a plugin's own from inside `complete`. Different groups are used
 * at the same time. No exception may leave an entry. Nothing is called in a forked child. */
#ifndef RANKWISE_PLUGIN_H
#define RANKWISE_PLUGIN_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { RW_PLUGIN_ABI = 1 };

/* The plugin's state for one rank of one group. The plugin defines or casts it. */
typedef struct rw_group rw_group;

/* The core's token for one submitted operation. */
typedef struct rw_request rw_request;

typedef int32_t rw_log_level;
enum { RW_LOG_WARNING = 1, RW_LOG_DEBUG = 2 };

/* What the core does for plugins. Valid until the process ends, and safe from any thread. */
typedef struct rw_services {
  uint32_t struct_size;

  rw_error* (*make_error)(rw_status status, const char* message);
  rw_status (*error_status)(const rw_error* error);
  const char* (*error_message)(const rw_error* error);
  void (*free_error)(rw_error* error);

  /* Ends a request, once, when its buffers are no longer in use. Takes `error`, NULL for success.
   * Call it from inside any entry or from a thread of the plugin. On such a thread it may call
   * `submit` or `abort` before it returns, so hold no lock that they take. */
  void (*complete)(rw_request* request, rw_error* error);

  /* Tells the core that a member has died, even if nothing is pending on it. The core then aborts
   * the group. Called like `complete`, between `open` and the end of `close`. */
  void (*peer_failed)(rw_comm* owner, int32_t rank, const char* reason);

  /* out[i] = a[i] op b[i] in host memory, for any pair that the core accepts. `out` may be `a` or
   * `b`. RW_AVG adds. */
  void (*reduce)(rw_dtype dtype, rw_reduce_op op, void* out, const void* a, const void* b,
                 uint64_t count);

  void (*log)(rw_log_level level, const char* message);

  /* Like `peer_failed`, for a failure that no one member is known to have caused. Takes `error`. */
  void (*group_failed)(rw_comm* owner, rw_error* error);

  /* For `open` and `map_peers` to poll while they wait for other members: an error once the core
   * has given up on the group, as it does when a member dies, and else NULL. */
  rw_error* (*opening_error)(rw_comm* owner);
} rw_services;

/* Valid during `open` only, except for `store` and `owner`, which last until `close` returns. */
typedef struct rw_group_info {
  uint32_t struct_size;
  int32_t rank;
  int32_t size;
  int32_t device; /* this rank's device on its node */
  uint64_t id;    /* the same on every member, and unique in the job */
  const char* name;
  const int32_t* world_ranks;    /* each member's rank in the job; NULL if they are 0 to size - 1 */
  rw_group* parent;              /* the group that this one takes its members from, or NULL */
  rw_comm* owner;                /* for `peer_failed` */
  const rw_store* store;         /* its keys are private to this group; NULL after `join` */
  const char* network_interface; /* to listen on, such as "lo"; NULL leaves it to the plugin */
  const char* requested_backend; /* the name that the program asked for, in lower case, or "" */
  int64_t connect_timeout_ns;    /* bounds `open` */
  int64_t timeout_ns;            /* the core aborts the group when a wait lasts longer */
  rw_site site;
} rw_group_info;

/* A process's place in a job, for `join`. */
typedef struct rw_membership {
  uint32_t struct_size;
  int32_t local_ranks; /* in: how many ranks this process opens */
  int32_t first_rank;  /* out */
  int32_t world_size;  /* out */
  uint64_t world_id;   /* out: differs each time the job's processes join */
  rw_site site;        /* in */
} rw_membership;

/* A node's devices and the processes that share them, for `survey`. */
typedef struct rw_node {
  uint32_t struct_size;
  int32_t device_count;
  int32_t process_count; /* prefilled from the launcher's variables */
  int32_t process_index; /* likewise */
} rw_node;

enum {
  /* The plugin takes every operation as it was issued, on the caller's thread and with no lock
   * held, and orders and checks them itself. Without this flag a plugin sees one collective at a
   * time on a group, and never RW_AVG, a send to self, an in-place all_to_all, a group of one, a
   * stream or device memory. */
  RW_PLUGIN_DIRECT = 1
};

/* Append only. The core treats entries beyond `struct_size` as NULL. */
typedef struct rw_plugin {
  uint32_t struct_size;
  uint32_t abi; /* RW_PLUGIN_ABI; the core refuses another */
  const char* name;
  const char* version; /* for people, such as the version of the library underneath */
  uint64_t flags;      /* RW_PLUGIN_* */

  /* ---- Required ---- */

  /* Called once, before any other entry. An error says why this machine cannot use the plugin. */
  rw_error* (*init)(const rw_services* services);

  /* Connects one rank to its group, and may block until the others do. The ranks of one process are
   * opened at once, each on a thread of its own. Split and shrunk groups are opened this way too.
   */
  rw_error* (*open)(const rw_group_info* info, rw_group** group);

  /* Completes what is still pending, with an error, and frees the group. */
  void (*close)(rw_group* group);

  /* Starts an operation and does not wait for it. `op` is valid until the request is completed; if
   * an error is returned instead, it is never completed.
   *
   * A send pairs with the recv that has its peer and 32-bit `tag`, in order, and both have the same
   * size in bytes, which may be 0. A send may wait for its recv, but must not hold up transfers
   * with other peers or tags. Unused buffers have a count of 0; `element_size` is always set. */
  rw_error* (*submit)(rw_group* group, const rw_op* op, rw_request* request);

  /* Moves pending work along without blocking. May be NULL if the plugin completes requests from
   * its own threads, in which case it must have `abort`, or if it has `wait`. */
  void (*progress)(rw_group* group);

  /* ---- Optional ---- */

  /* Nonzero if `submit` takes this collective. Every rank must get the same answer for a call. */
  int (*is_native)(rw_group* group, const rw_op* op);

  /* Makes pending and later requests fail soon, here and on the peers, and does not block. Without
   * it the core calls `close` early. Where a direct plugin ends them as RW_ERROR_ABORTED, the
   * caller is told why the group failed instead. */
  void (*abort)(rw_group* group);

  /* Bracket, on one thread, submissions that start together. They may be for several groups, and
   * the caller waits for all of them or none. If `end_batch` fails, it still completes them. */
  void (*begin_batch)(void);
  rw_error* (*end_batch)(void);

  /* A descriptor that becomes readable when `progress` has something to do, or -1 if it has now. */
  int (*wake_descriptor)(rw_group* group);

  /* For a direct plugin that must see the caller's waits. Returns once it has completed every
   * request of one of `batches`, or after `timeout_ns` unless that is negative. If it returns
   * sooner from an untimed wait, the core waits on for the completions. */
  rw_error* (*wait)(const uint64_t* batches, size_t count, int64_t timeout_ns, rw_site site);

  /* Streams, for a direct plugin: holds what `stream` gets later until `batch` is done, and blocks
   * until what `stream` has got so far is done. NULL is the group's own stream. The requests of
   * `batch` may all have been completed already. */
  rw_error* (*stream_wait)(rw_group* group, void* stream, uint64_t batch, rw_site site);
  rw_error* (*synchronize)(rw_group* group, void* stream, rw_site site);

  /* Device memory: all three or none. `allocate` sets `data`, `memory` and `device` of a buffer
   * whose size is given. Memory may outlive its group. `copy` blocks, and takes any two kinds. */
  rw_error* (*allocate)(rw_group* group, rw_buffer* buffer, rw_site site);
  void (*deallocate)(const rw_buffer* buffer);
  rw_error* (*copy)(void* to, const void* from, uint64_t bytes, rw_site site);

  /* Sets `memory` and `device` of a buffer whose caller left them unstated. */
  void (*locate)(rw_group* group, rw_buffer* buffer);

  /* Collective and blocking. Gives each member `bytes` of memory until `close`, and sets
   * `regions[r]` to member r's, or to NULL if r is on another host. It is page-aligned and
   * zeroed. The core runs collectives through it, so call `peer_failed` if such a member dies. */
  rw_error* (*map_peers)(rw_group* group, uint64_t bytes, void** regions);

  /* Counts this node's devices. */
  rw_error* (*survey)(rw_node* node);

  /* For a plugin that knows the job without a launcher or a store. Its `open` must not block, as it
   * is called on the caller's thread. */
  rw_error* (*join)(rw_membership* membership);

  /* Told of a call that the core refused, before the caller is. `kind` names a finding. */
  void (*refused)(rw_group* group, const rw_op* op, const char* kind, const char* message);

  /* Refuses a call that is valid but that this backend cannot take, before anything is submitted.
   * Where the reason is not this rank's own memory, every member must give the same answer. It also
   * sees helpers, and may overlap any other entry. */
  rw_error* (*vet)(rw_group* group, const rw_op* op);

  /* For a plugin with `join`, to let its groups shrink. `groups` are the caller's `count` ranks of
   * one group, already aborted. Blocks until every other member has called it or is given up on,
   * and then sets `survives[r]` to 1 for each member r that goes on, alike on all of them. The core
   * then calls `open` for their new group, with the old one as its parent. */
  rw_error* (*survivors)(rw_group* const* groups, size_t count, uint8_t* survives, rw_site site);
} rw_plugin;

/* The one symbol that a plugin exports. The table lasts until the process ends. */
RW_EXPORT const rw_plugin* rw_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif
