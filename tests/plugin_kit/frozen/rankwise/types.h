/* The vocabulary that the API (rankwise.h) and the plugin table (plugin.h) share.
 *
 * A struct that begins with `struct_size` grows only at its end, and zero is the default of every
 * field: clear the struct, set `struct_size` to its sizeof, and fill in what you need. The other
 * structs never change. Enumerations only gain values. */
#ifndef RANKWISE_TYPES_H
#define RANKWISE_TYPES_H

#include <stddef.h>
#include <stdint.h>

#define RW_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* A failure. Functions return NULL on success, and whoever receives an error owns it. */
typedef struct rw_error rw_error;

/* One rank's membership of a group. */
typedef struct rw_comm rw_comm;

typedef int32_t rw_status;
enum {
  RW_OK = 0,
  /* After these four the communicator is still usable. */
  RW_ERROR_INVALID_ARGUMENT = 1, /* refused before any buffer was touched */
  RW_ERROR_UNSUPPORTED = 2,      /* valid, but not on this backend */
  RW_ERROR_MISMATCH = 3,         /* ranks disagree on a call; all of them get this error */
  RW_ERROR_OUT_OF_MEMORY = 4,    /* from an allocation; from a wait it ends the communicator */
  /* No communicator was opened. */
  RW_ERROR_SETUP = 5, /* the plugin, the launcher's variables or the store */
  /* After these, every pending and later call on the communicator fails. */
  RW_ERROR_TIMEOUT = 6,
  RW_ERROR_PEER_LOST = 7,
  RW_ERROR_ABORTED = 8,
  RW_ERROR_BACKEND = 9
};

typedef int32_t rw_dtype;
enum {
  RW_BOOL = 1, /* one byte, 0 or 1 */
  RW_INT8 = 2,
  RW_UINT8 = 3,
  RW_INT16 = 4,
  RW_UINT16 = 5,
  RW_INT32 = 6,
  RW_UINT32 = 7,
  RW_INT64 = 8,
  RW_UINT64 = 9,
  RW_FLOAT16 = 10,
  RW_BFLOAT16 = 11,
  RW_FLOAT32 = 12,
  RW_FLOAT64 = 13,
  /* These move as bytes and cannot be reduced. */
  RW_FLOAT8_E4M3 = 14,
  RW_FLOAT8_E5M2 = 15,
  RW_OPAQUE = 16 /* described by the buffer's `element_size` and `type_name` */
};

/* Integers wrap. The minimum or maximum with a NaN is NaN in host memory, while a device may pass
 * over it. For bool, sum and max are `or`, and product and min are `and`. */
typedef int32_t rw_reduce_op;
enum {
  RW_SUM = 0,
  RW_PRODUCT = 1,
  RW_MIN = 2,
  RW_MAX = 3,
  RW_AVG = 4, /* the sum divided by the group's size, toward zero for integers; not for bool */
  RW_AND = 5, /* the bitwise three are for bool and integers */
  RW_OR = 6,
  RW_XOR = 7
};

typedef int32_t rw_memory;
enum {
  RW_MEMORY_UNSTATED = 0, /* wherever the backend works */
  RW_MEMORY_HOST = 1,
  RW_MEMORY_DEVICE = 2
};

enum { RW_MAX_DIMS = 64, RW_MAX_TAG = (1 << 28) - 1 };

/* Contiguous elements that the caller owns. */
typedef struct rw_buffer {
  void* data;           /* may be NULL when `count` is 0 */
  uint64_t count;       /* elements */
  const int64_t* shape; /* `ndim` extents whose product is `count`; NULL for a flat buffer */
  uint32_t ndim;
  rw_dtype dtype;
  rw_memory memory;
  int32_t device;        /* read for RW_MEMORY_DEVICE only */
  uint64_t element_size; /* callers set it for RW_OPAQUE; the core sets it for the other types */
  const char* type_name; /* RW_OPAQUE only; a lasting string (see rw_site) */
} rw_buffer;

/* A line of the caller's source. `file` is NULL or a lasting string: one that stays valid and
 * unchanged until the process ends, as a literal or the result of rw_intern() does. */
typedef struct rw_site {
  const char* file;
  uint32_t line;
} rw_site;

/* Below, n is the group's size. Parts lie one after another in rank order, counts are in elements,
 * and a buffer holds exactly what the operation needs. A buffer that a rank has no use for, such
 * as the output of a gather away from the root, is ignored.
 *
 * In place means equal pointers where input and output are equally long, and otherwise that the
 * shorter buffer is the rank's own part of the longer. Any other overlap is refused. */
typedef int32_t rw_op_kind;
enum {
  RW_OP_SEND = 1,              /* `input` to `peer` */
  RW_OP_RECV = 2,              /* `output` from `peer` */
  RW_OP_BARRIER = 3,           /* no buffers */
  RW_OP_BROADCAST = 4,         /* the root's `input`, or else its `output`, to every `output` */
  RW_OP_REDUCE = 5,            /* every `input` combined into the root's `output` */
  RW_OP_ALL_REDUCE = 6,        /* every `input` combined into every `output` */
  RW_OP_GATHER = 7,            /* the root's `output` has n parts */
  RW_OP_ALL_GATHER = 8,        /* every `output` has n parts */
  RW_OP_SCATTER = 9,           /* the root's `input` has n parts */
  RW_OP_REDUCE_SCATTER = 10,   /* every `input` has n parts; rank r gets the parts r combined */
  RW_OP_ALL_TO_ALL = 11,       /* part r of `input` goes to rank r; part r of `output` is from it */
  RW_OP_GATHER_V = 12,         /* with `output_counts` on the root */
  RW_OP_ALL_GATHER_V = 13,     /* with `output_counts` */
  RW_OP_SCATTER_V = 14,        /* with `input_counts` on the root */
  RW_OP_REDUCE_SCATTER_V = 15, /* with `input_counts` */
  RW_OP_ALL_TO_ALL_V = 16,     /* with both; in place needs equal pointers only */

  /* Helpers. The core builds them from the above, so plugins never see these kinds. Submitting one
   * blocks until the ranks have exchanged sizes; the payload then moves asynchronously. */
  RW_OP_ALL_GATHER_NEW = 64,    /* `input`, of any first extent, concatenated into a new array */
  RW_OP_ALL_GATHER_RAGGED = 65, /* all ranks' `items`, of the type of `input`, in a new array */
  RW_OP_FETCH_ROWS = 66,        /* rows `indices` of the concatenation of every `input` */
  RW_OP_BROADCAST_NEW = 67,     /* a copy of the root's `input`; other ranks pass no buffer */
  RW_OP_SPLIT = 68,             /* `indices` is {color, key}; a negative color joins no group */
  RW_OP_SUBGROUP = 69           /* `indices` lists the members; every rank passes the same list */
};

enum {
  /* The buffers hold a library's own bookkeeping. Reports do not describe them, and never-written
   * padding in them is no finding. */
  RW_OP_FLAG_BOOKKEEPING = 1
};

/* One operation. Dispatch, checks, plugins and the simulator all read this struct. The core copies
 * it, with its arrays and label; only the buffers' data must outlive the call. */
typedef struct rw_op {
  uint32_t struct_size;
  rw_op_kind kind;
  rw_buffer input;
  rw_buffer output;
  const uint64_t* input_counts;  /* `part_count` entries */
  const uint64_t* output_counts; /* `part_count` entries */
  const rw_buffer* items;
  const int64_t* indices; /* in host memory. On a barrier, a list that ranks must agree on */
  uint64_t part_count;    /* must be n where counts are read */
  uint64_t item_count;
  uint64_t index_count;
  int32_t peer; /* the root or the peer, as a rank of the group */
  rw_reduce_op reduce;
  uint32_t tag;      /* send and recv: at most RW_MAX_TAG */
  uint32_t flags;    /* RW_OP_FLAG_* */
  void* stream;      /* a stream of the backend, or NULL for the communicator's own */
  const char* label; /* optional; ranks that give one must give the same */
  const char* name;  /* optional, lasting: the call that the user made, if this is a part of it */
  const char* via;   /* optional, lasting: the library that calls for the user; never compared */
  rw_site site;

  /* Filled in by the core. */
  uint64_t group_id; /* the same on every member, and unique in the job */
  uint64_t sequence; /* from 0, among the group's collectives, or sends or recvs with `peer` */
  uint64_t batch;    /* shared by operations submitted together, and unique in the process */
} rw_op;

/* Receives a value from a store. `value` is valid during the call only. */
typedef void (*rw_value_sink)(void* context, const void* value, size_t size);

/* A key-value store that all processes of a job reach, through which they find each other.
 * Entries are called from several threads at once, and a waiting `get` must not hold up others.
 * A key is used either with `set` and `get` or with `add`. */
typedef struct rw_store {
  uint32_t struct_size;
  void* context;
  /* Creates or replaces a value. */
  rw_error* (*set)(void* context, const char* key, const void* value, size_t size);
  /* Waits until the key is set and hands its value to `sink`, or fails with RW_ERROR_TIMEOUT.
   * A timeout of 0 looks once. */
  rw_error* (*get)(void* context, const char* key, int64_t timeout_ns, rw_value_sink sink,
                   void* sink_context);
  /* Atomically adds to a counter that starts at 0, and gives the new value. */
  rw_error* (*add)(void* context, const char* key, int64_t amount, int64_t* sum);
  /* Optional. Called once, when Rankwise is done with the store, even if opening failed. */
  void (*release)(void* context);
} rw_store;

#ifdef __cplusplus
}
#endif

#endif
