/* The C API of Rankwise, for frameworks and other languages. C++ programs use rankwise.hpp.
 *
 * Errors. A function that can fail returns NULL or an error, which the caller frees. rw_status in
 * types.h says which errors leave a communicator usable.
 *
 * Threads. Calls that submit on one communicator must not overlap, nor may calls on one work or
 * batch. Everything else may, and rw_comm_abort() may overlap anything but rw_comm_close().
 *
 * Fork. In a child, calls on inherited communicators and work fail, and closing them does nothing,
 * so the parent is undisturbed.
 *
 * Lifetimes. Communicators, work and arrays can be released in any order. A buffer belongs to its
 * operation from submission until a wait for it has returned, with or without an error: keep it
 * alive, write none of it and read no output. */
#ifndef RANKWISE_RANKWISE_H
#define RANKWISE_RANKWISE_H

#include "types.h"

#define RW_CHECKED RW_EXPORT __attribute__((warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rw_work rw_work;
typedef struct rw_batch rw_batch;
typedef struct rw_array rw_array;
struct rw_plugin;

/* ---- The library ---- */

RW_EXPORT const char* rw_version(void);

/* A copy of `text` that lasts until the process ends. Equal texts share one. */
RW_EXPORT const char* rw_intern(const char* text);

/* Such as "float32" and "all_reduce"; NULL for an unknown value. */
RW_EXPORT const char* rw_dtype_name(rw_dtype dtype);
RW_EXPORT const char* rw_reduce_op_name(rw_reduce_op op);
RW_EXPORT const char* rw_op_name(rw_op_kind kind);

/* Bytes an element; 0 for RW_OPAQUE or an unknown value. */
RW_EXPORT size_t rw_dtype_size(rw_dtype dtype);

typedef struct rw_plugin_status {
  uint32_t struct_size;
  const char* name;
  const char* path;
  const char* version; /* NULL if it did not load */
  const char* problem; /* NULL if it loaded */
} rw_plugin_status;

/* Loads every plugin on the search path and describes it. The strings last for the visit. */
RW_CHECKED rw_error* rw_list_plugins(void (*visit)(void* context, const rw_plugin_status* status),
                                     void* context);

/* ---- Errors ---- */

RW_EXPORT rw_error* rw_error_create(rw_status status, const char* message);
RW_EXPORT void rw_error_free(rw_error* error);
RW_EXPORT rw_status rw_error_status(const rw_error* error);
RW_EXPORT const char* rw_error_message(const rw_error* error);

/* The finding that the error carries, or NULL: its kind, such as "count-mismatch", and all of it as
 * the JSON object that a simulator's report would list. */
RW_EXPORT const char* rw_error_finding_kind(const rw_error* error);
RW_EXPORT const char* rw_error_finding_json(const rw_error* error);

/* The ranks of the job whose death is known to have led to the error, in the order in which this
 * rank learnt of them. They last as long as the error. More may have died: rw_comm_shrink() is what
 * makes ranks agree. */
RW_EXPORT const int32_t* rw_error_lost_ranks(const rw_error* error, size_t* count);

/* ---- Communicators ---- */

enum { RW_ALL_DEVICES = -1, RW_MAX_LOCAL_RANKS = 256 };
enum { RW_CHECKS_DEFAULT = 0, RW_CHECKS_ON = 1, RW_CHECKS_OFF = 2 };

/* What is left at zero comes from the environment; docs/settings.md lists the variables. */
typedef struct rw_config {
  uint32_t struct_size;
  const char* backend;            /* a plugin's name, in any letter case, or its path */
  const struct rw_plugin* plugin; /* a table in this program, instead of `backend` */
  const char* store_url;          /* "tcp://HOST:PORT" or "file://PATH" */
  const rw_store* store;          /* a framework's store, instead of `store_url`; copied */
  int32_t process_count;
  int32_t process_index;  /* read only if `process_count` is set */
  int32_t local_ranks;    /* 1 by default; RW_ALL_DEVICES for this process's share of its node */
  int32_t checks;         /* RW_CHECKS_*: whether ranks compare each call */
  const int32_t* devices; /* one for each of `local_ranks`; by default the first of the share */
  int64_t connect_timeout_ns;
  int64_t timeout_ns;
  rw_site site;

  /* For a framework that opens each of its groups as a job of its own, one rank a process. */
  const char* name;           /* what findings call the group; "world" by default */
  const int32_t* world_ranks; /* the `process_count` ranks that findings and errors show */
  uint64_t job_id;  /* random, and shared by all the groups, so that their records are one job's */
  int32_t job_size; /* how many ranks that job has; read only if `job_id` is set */
} rw_config;

/* Joins the job, blocking until every process has. A rank is a device: this process's ranks follow
 * those of the processes before it. `comms` has room for `capacity`, and gets `*count`. `config`
 * may be NULL. */
RW_CHECKED rw_error* rw_open(const rw_config* config, rw_comm** comms, size_t capacity,
                             size_t* count);

/* Leaves the group without waiting for the others. Work still pending is aborted. */
RW_EXPORT void rw_comm_close(rw_comm* comm);

/* Fails pending and later calls, here and, as they notice, on the other ranks. */
RW_EXPORT void rw_comm_abort(rw_comm* comm);

/* Aborts a group and opens one of the members that call this too, in their old order. It blocks
 * until each of the others has called it, died, closed its communicator or let the timeout pass.
 * All who succeed get the same members, and a rank that was left out gets RW_ERROR_ABORTED.
 *
 * `comms` are the `count` ranks of the group that this thread drives, and `shrunk` gets one for
 * each. A communicator can be shrunk once, and must still be closed. */
RW_CHECKED rw_error* rw_comm_shrink(rw_comm* const* comms, size_t count, rw_comm** shrunk,
                                    rw_site site);

RW_EXPORT int32_t rw_comm_rank(const rw_comm* comm);
RW_EXPORT int32_t rw_comm_size(const rw_comm* comm);
RW_EXPORT int32_t rw_comm_device(const rw_comm* comm);
RW_EXPORT const char* rw_comm_backend(const rw_comm* comm);

/* A member's rank in the job, or -1 if `rank` is out of range. */
RW_EXPORT int32_t rw_comm_world_rank(const rw_comm* comm, int32_t rank);

/* What this rank has submitted, counting each part of a helper. */
typedef struct rw_counters {
  uint32_t struct_size;
  uint64_t collectives;
  uint64_t sends_and_recvs;
  uint64_t input_bytes;
  uint64_t output_bytes;
} rw_counters;

RW_EXPORT void rw_comm_counters(const rw_comm* comm, rw_counters* counters);

/* Writes the record of recent calls of each of this process's ranks into `folder`, for `rankwise
 * replay`. NULL stands for RANKWISE_RECORD_DIR. Any thread may call it, also while others hang, but
 * no signal handler. The ranks of the latest job are saved even after they have been closed. */
RW_CHECKED rw_error* rw_save_records(const char* folder);

/* ---- Operations ---- */

/* Starts an operation. All members submit a group's collectives in the same order, and they run in
 * that order, so one may read what the one before it writes. A send may wait for its recv, and may
 * hold up what follows it on the communicator: put exchanges in a batch. */
RW_CHECKED rw_error* rw_submit(rw_comm* comm, const rw_op* op, rw_work** work);

/* A batch is operations that start together and are waited on as one: an exchange of sends and
 * recvs, or one call for each rank of this process. They use one backend, and none writes memory
 * that another uses. A helper is the only call on its communicator. */
RW_CHECKED rw_error* rw_batch_create(rw_batch** batch);
RW_CHECKED rw_error* rw_batch_add(rw_batch* batch, rw_comm* comm, const rw_op* op);

/* Starts what was added and leaves the batch empty. */
RW_CHECKED rw_error* rw_batch_submit(rw_batch* batch, rw_work** work);
RW_EXPORT void rw_batch_free(rw_batch* batch);

/* ---- Work ---- */

/* Blocks until the work has ended, and returns its error, each time it is called. Past the
 * communicator's timeout it aborts the communicator. */
RW_CHECKED rw_error* rw_work_wait(rw_work* work, rw_site site);

/* Waits for at most `timeout_ns`, which is 0 to test. Running out of time is no error. */
RW_CHECKED rw_error* rw_work_wait_for(rw_work* work, int64_t timeout_ns, int* ended, rw_site site);

/* rw_work_wait in steps of about 0.1 s, for a language that handles signals in between. Call it
 * until it sets `*ended`, and make no other call meanwhile unless you give the work up: unlike
 * rw_work_wait_for, it counts as blocking when a deadlock is proved. A positive `timeout_ns`
 * replaces the communicator's timeout, and runs from the first step. */
RW_CHECKED rw_error* rw_work_wait_step(rw_work* work, int64_t timeout_ns, int* ended, rw_site site);

/* Waits for any one of `works`, skipping NULL entries. Sets `*index` also when it returns that
 * work's error. */
RW_CHECKED rw_error* rw_work_wait_any(rw_work* const* works, size_t count, size_t* index,
                                      rw_site site);

/* Holds what `stream` gets later until the work is done. Without streams, the caller waits. */
RW_CHECKED rw_error* rw_stream_wait(rw_comm* comm, void* stream, rw_work* work, rw_site site);

/* Waits for everything on `stream`, or for NULL on the communicator's own, as a wait on each would.
 */
RW_CHECKED rw_error* rw_synchronize(rw_comm* comm, void* stream, rw_site site);

/* Waits, then hands over the result of the helper at `index` in its batch (0 for rw_submit), once.
 * `*comm` is NULL on a rank that joined no group. */
RW_CHECKED rw_error* rw_work_take_array(rw_work* work, size_t index, rw_array** array,
                                        rw_site site);
RW_CHECKED rw_error* rw_work_take_comm(rw_work* work, size_t index, rw_comm** comm, rw_site site);

/* Releases the handle. Pending work runs on and keeps its buffers. */
RW_EXPORT void rw_work_free(rw_work* work);

/* Releases the handle and the buffers: work that does not end within a second is aborted, with its
 * communicators. */
RW_EXPORT void rw_work_cancel(rw_work* work);

/* ---- Arrays: memory where the backend works ---- */

/* Allocates never-written elements with the type, count and shape of `like`. */
RW_CHECKED rw_error* rw_array_create(rw_comm* comm, const rw_buffer* like, rw_array** array,
                                     rw_site site);
RW_EXPORT void rw_array_free(rw_array* array);
RW_EXPORT const rw_buffer* rw_array_buffer(const rw_array* array);

/* For a gathered array, how many rows or items came from each rank. */
RW_EXPORT const uint64_t* rw_array_counts(const rw_array* array, size_t* count);

/* For the result of RW_OP_ALL_GATHER_RAGGED, a view of each item, in rank order. */
RW_EXPORT const rw_buffer* rw_array_items(const rw_array* array, size_t* count);

/* Copies between buffers of one type and count, each in host memory or the memory of the backend
 * that `array` came from. Blocks, and does not wait for pending operations. */
RW_CHECKED rw_error* rw_array_copy(const rw_array* array, const rw_buffer* to,
                                   const rw_buffer* from, rw_site site);

#ifdef __cplusplus
}
#endif

#endif
