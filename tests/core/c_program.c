/* The C API from C, on any backend and number of ranks. Prints "ok" if every check holds. */
#include <rankwise/rankwise.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HERE ((rw_site){__FILE__, __LINE__})
#define CHECK(condition) check((condition), #condition, __LINE__)
#define SUCCEEDS(call) ends_with((call), RW_OK, "", __LINE__)
#define REFUSED(call, words) ends_with((call), RW_ERROR_INVALID_ARGUMENT, (words), __LINE__)

static void check(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, what);
  exit(1);
}

static void ends_with(rw_error* error, rw_status status, const char* words, int line) {
  const char* message = rw_error_message(error);
  check(rw_error_status(error) == status && strstr(message, words) != NULL, message, line);
  rw_error_free(error);
}

static rw_buffer ints(int32_t* data, uint64_t count) {
  return (rw_buffer){.data = data, .count = count, .dtype = RW_INT32};
}

static void names_and_errors(void) {
  char text[] = "loss";
  CHECK(rw_intern(text) != text && rw_intern(text) == rw_intern("loss"));
  CHECK(strcmp(rw_dtype_name(RW_BFLOAT16), "bfloat16") == 0 && rw_dtype_size(RW_BFLOAT16) == 2);
  CHECK(strcmp(rw_op_name(RW_OP_ALL_REDUCE), "all_reduce") == 0);
  CHECK(rw_dtype_name(-1) == NULL && rw_reduce_op_name(99) == NULL && rw_op_name(0) == NULL);
  rw_error* error = rw_error_create(RW_ERROR_TIMEOUT, "late");
  CHECK(rw_error_finding_kind(error) == NULL && rw_error_finding_json(error) == NULL);
  ends_with(error, RW_ERROR_TIMEOUT, "late", __LINE__);
}

static void null_handles(rw_comm* comm) {
  const rw_op barrier = {.struct_size = sizeof barrier, .kind = RW_OP_BARRIER};
  rw_work* work = NULL;
  rw_array* array = NULL;
  size_t count = 0;
  REFUSED(rw_open(NULL, NULL, 1, &count), "is null");
  REFUSED(rw_submit(NULL, &barrier, &work), "communicator is null");
  REFUSED(rw_submit(comm, NULL, &work), "rw_op is null");
  REFUSED(rw_submit(comm, &barrier, NULL), "is null");
  REFUSED(rw_batch_add(NULL, comm, &barrier), "batch is null");
  REFUSED(rw_work_wait(NULL, HERE), "work is null");
  REFUSED(rw_work_wait_any(NULL, 1, &count, HERE), "is null");
  REFUSED(rw_array_create(comm, NULL, &array, HERE), "is null");
  REFUSED(rw_list_plugins(NULL, NULL), "is null");
  CHECK(rw_comm_rank(NULL) == -1 && rw_comm_size(NULL) == 0 && rw_array_buffer(NULL)->count == 0);
  rw_comm_close(NULL);
  rw_work_free(NULL);
  rw_work_cancel(NULL);
  rw_batch_free(NULL);
  rw_array_free(NULL);
}

static void structs_of_other_versions(rw_comm* comm) {
  struct {
    rw_op known;
    uint64_t later;
  } newer = {{.struct_size = sizeof newer, .kind = RW_OP_BARRIER}, 0};
  rw_work* work = NULL;
  SUCCEEDS(rw_submit(comm, &newer.known, &work));
  SUCCEEDS(rw_work_wait(work, HERE));
  rw_work_free(work);
  newer.later = 1;
  ends_with(rw_submit(comm, &newer.known, &work), RW_ERROR_UNSUPPORTED, "newer", __LINE__);
  newer.known.struct_size = 0;
  REFUSED(rw_submit(comm, &newer.known, &work), "set it to sizeof(rw_op)");
  CHECK(work == NULL);

  rw_counters older = {.struct_size = offsetof(rw_counters, input_bytes), .input_bytes = 77};
  rw_comm_counters(comm, &older);
  CHECK(older.collectives == 1 && older.input_bytes == 77);
}

static void batch_and_polling(rw_comm* comm) {
  const int32_t size = rw_comm_size(comm);
  int32_t mine = rw_comm_rank(comm);
  int32_t theirs = -1;
  int32_t total = 0;
  const int32_t previous = (mine + size - 1) % size;
  rw_batch* batch = NULL;
  rw_work* works[2] = {NULL, NULL};
  rw_op op = {.struct_size = sizeof op, .input = ints(&mine, 1), .output = ints(&theirs, 1)};
  SUCCEEDS(rw_batch_create(&batch));
  op.kind = RW_OP_SEND;
  op.peer = (mine + 1) % size;
  SUCCEEDS(rw_batch_add(batch, comm, &op));
  op.kind = RW_OP_RECV;
  op.peer = previous;
  SUCCEEDS(rw_batch_add(batch, comm, &op));
  SUCCEEDS(rw_batch_submit(batch, &works[0]));
  rw_batch_free(batch);
  op.kind = RW_OP_ALL_REDUCE;
  op.output = ints(&total, 1);
  SUCCEEDS(rw_submit(comm, &op, &works[1]));

  size_t first = 2;
  SUCCEEDS(rw_work_wait_any(works, 2, &first, HERE));
  for (int ended = 0; !ended;) SUCCEEDS(rw_work_wait_for(works[1 - first], 0, &ended, HERE));
  CHECK(theirs == previous && total == size * (size - 1) / 2);
  rw_work_free(works[0]);
  rw_work_free(works[1]);
}

/* Closes `comm` first, as handles may be released in any order. */
static void helpers(rw_comm* comm) {
  const int32_t size = rw_comm_size(comm);
  int32_t rank = rw_comm_rank(comm);
  const int64_t color_and_key[] = {0, -rank};
  rw_op op = {
      .struct_size = sizeof op, .kind = RW_OP_SPLIT, .indices = color_and_key, .index_count = 2};
  rw_work* splitting = NULL;
  rw_work* gathering = NULL;
  rw_comm* reversed = NULL;
  rw_array* all = NULL;
  SUCCEEDS(rw_submit(comm, &op, &splitting));
  REFUSED(rw_work_take_array(splitting, 0, &all, HERE), "gives no array");
  SUCCEEDS(rw_work_take_comm(splitting, 0, &reversed, HERE));
  rw_comm_close(comm);

  op = (rw_op){.struct_size = sizeof op, .kind = RW_OP_ALL_GATHER_NEW, .input = ints(&rank, 1)};
  SUCCEEDS(rw_submit(reversed, &op, &gathering));
  SUCCEEDS(rw_work_take_array(gathering, 0, &all, HERE));
  rw_comm_close(reversed);
  rw_work_free(splitting);
  rw_work_free(gathering);

  int32_t* ranks = calloc(size, sizeof *ranks);
  const rw_buffer on_host = ints(ranks, size);
  SUCCEEDS(rw_array_copy(all, &on_host, rw_array_buffer(all), HERE));
  for (int32_t i = 0; i < size; ++i) CHECK(ranks[i] == size - 1 - i);
  free(ranks);
  rw_array_free(all);
}

int main(void) {
  rw_comm* comm = NULL;
  size_t count = 0;
  names_and_errors();
  SUCCEEDS(rw_open(NULL, &comm, 1, &count));
  null_handles(comm);
  structs_of_other_versions(comm);
  batch_and_polling(comm);
  helpers(comm);
  puts("ok");
  return 0;
}
