/* In C and with no dependencies, as it is preloaded into programs of any toolchain. */
#include "link.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "heap/tracker.h"

#ifdef RANKWISE_BACKTRACE_HEADER
#include RANKWISE_BACKTRACE_HEADER
#endif

typedef struct source_line {
  const char* file;
  int number;
} source_line;

static const source_line nowhere = {"", 0};

static _Thread_local standin_thread self = {.socket = -1};
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_end;
static int lifeline = -1;
static pid_t owner; /* of the lifeline; in a fresh child, its parent */
static bool wants_lines;
static atomic_bool has_described[UINT16_MAX + 1]; /* by stamp */

extern const rw_heap_tracker rankwise_heap_tracker __attribute__((weak, visibility("default")));

static bool is_programs_own(const char* file) {
  return *file != '\0' && strstr(file, "/cuda_runtime.h") == NULL &&
         strstr(file, "/include/c++/") == NULL;
}

#ifdef RANKWISE_BACKTRACE_HEADER
static void ignore_error(void* found, const char* message, int number) {
  (void)found, (void)message, (void)number;
}

/* Called for each inlined function, from the innermost out. */
static int take_line(void* found, uintptr_t address, const char* file, int number,
                     const char* function) {
  (void)address, (void)function;
  if (file == NULL) return 0;
  *(source_line*)found = (source_line){file, number};
  return is_programs_own(file);
}

static struct backtrace_state* debug_information;
static void open_debug_information(void) {
  debug_information = backtrace_create_state(NULL, 1, ignore_error, NULL);
}

static source_line line_at(const void* return_address) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_debug_information);
  source_line line = nowhere;
  if (debug_information == NULL) return line;
  backtrace_pcinfo(debug_information, (uintptr_t)return_address - 1, take_line, ignore_error,
                   &line);
  return line;
}
#else
static source_line line_at(const void* return_address) {
  (void)return_address;
  return nowhere;
}
#endif

/* Without optimisation, the wrappers in CUDA's header have frames of their own. */
static source_line line_of_call(const void* return_address) {
  source_line line = line_at(return_address);
  if (*line.file == '\0' || is_programs_own(line.file)) return line;
  enum { most_frames = 12 };
  void* frames[most_frames];
  const int count = backtrace(frames, most_frames);
  int next = 0;
  while (next < count && frames[next] != return_address) ++next;
  while (++next < count && !is_programs_own(line.file)) line = line_at(frames[next]);
  return line;
}

/* The run is over. Going on would print errors that bury the report. */
static _Noreturn void leave(void) {
  fflush(NULL);
  _exit(1);
}

static bool move_all(int socket, void* data, size_t size, bool outward) {
  for (char* next = data; size > 0;) {
    const ssize_t moved =
        outward ? send(socket, next, size, MSG_NOSIGNAL) : recv(socket, next, size, 0);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    next += moved;
    size -= (size_t)moved;
  }
  return true;
}

static bool starts_with(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static void put_text(FILE* message, const char* text) {
  fwrite(text, strlen(text) + 1, 1, message);
}

static void put_environment(FILE* message) {
  static const char* const wanted[] = {"CUDA_",       "NCCL_",     "RANK",
                                       "GROUP_RANK=", "PMI_RANK=", "PMIX_RANK="};
  for (char** entry = environ; entry != NULL && *entry != NULL; ++entry) {
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; ++i) {
      if (starts_with(*entry, wanted[i])) put_text(message, *entry);
    }
  }
}

static standin_answer ask(int socket, const char* name, source_line line, const word* words) {
  struct {
    uint64_t length;
    standin_request request;
  } head = {0, {{0}, (uint32_t)line.number, (int16_t)self.capture_mode, (uint16_t)self.device}};
  memcpy(head.request.words, words, sizeof head.request.words);
  char* bytes = NULL;
  size_t size = 0;
  FILE* message = open_memstream(&bytes, &size);
  if (message == NULL) abort();
  fwrite(&head, sizeof head, 1, message);
  put_text(message, name);
  put_text(message, line.file);
  /* The real libraries read it as they start, so a program may set it until then. */
  if (self.device_count == 0 || starts_with(name, "ncclCommInit")) put_environment(message);
  if (fclose(message) != 0) abort();
  head.length = size - sizeof head.length;
  memcpy(bytes, &head.length, sizeof head.length);

  struct {
    uint64_t length;
    standin_answer answer;
  } reply;
  const bool was_sent = move_all(socket, bytes, size, true);
  free(bytes);
  if (!was_sent || !move_all(socket, &reply, sizeof reply, false)) leave();
  return reply.answer;
}

static int connect_as(const char* role, pid_t detail) {
  const char* path = getenv("RANKWISE_STANDIN_SOCKET");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path == NULL ? "" : path);
  const int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  while (path == NULL || connect(made, (struct sockaddr*)&address, sizeof address) != 0) {
    if (path != NULL && errno == EINTR) continue;
    fputs(
        "rankwise: the stand-in CUDA and NCCL libraries cannot reach their simulator; start the "
        "program with `rankwise sim` or `rankwise run --standin`, and keep its environment\n",
        stderr);
    leave();
  }
  ask(made, role, nowhere, (word[STANDIN_WORDS]){(word)getpid(), (word)detail});
  return made;
}

static void close_thread(void* unused) {
  (void)unused;
  close(self.socket);
  self.socket = -1;
}

static void leave_to_parent(void) {
  pthread_mutex_init(&opening, NULL); /* another thread of the parent may have held it */
  close(lifeline);
  close(self.socket);
  lifeline = -1;
  self = (standin_thread){.socket = -1};
  memset(has_described, 0, sizeof has_described);
}

/* Only its parent could tell otherwise. */
static void tell_status(int status, void* unused) {
  (void)unused;
  if (lifeline < 0 || owner != getpid()) return;
  ask(lifeline, "exit", nowhere, (word[STANDIN_WORDS]){(word)status & 0xFF});
}

static void connect_thread(void) {
  pthread_mutex_lock(&opening);
  if (owner == 0) {
    pthread_key_create(&thread_end, close_thread);
    pthread_atfork(NULL, NULL, leave_to_parent);
    on_exit(tell_status, NULL);
    wants_lines = getenv("RANKWISE_STANDIN_LINES") != NULL;
  }
  if (lifeline < 0) {
    lifeline = connect_as("process", owner);
    owner = getpid();
  }
  pthread_mutex_unlock(&opening);
  self.socket = connect_as("thread", (pid_t)syscall(SYS_gettid));
  pthread_setspecific(thread_end, &self);
}

standin_thread* rankwise_standin_thread(void) { return &self; }

int rankwise_standin_call(const char* name, const void* return_address,
                          const word words[STANDIN_WORDS]) {
  const int error_before = errno;
  if (self.socket < 0) connect_thread();
  const source_line line = wants_lines ? line_of_call(return_address) : nowhere;
  const standin_answer answer = ask(self.socket, name, line, words);
  self.device_count = answer.device_count;
  errno = error_before;
  return answer.result;
}

void rankwise_standin_describe_heap(word begin, word bytes) {
  if (&rankwise_heap_tracker == NULL || begin >= STANDIN_DEVICE_BASE || bytes == 0) return;
  const uint16_t stamp = rankwise_heap_tracker.stamp_at(begin, begin + bytes);
  if (stamp == 0 || has_described[stamp]) return;
  if (self.socket < 0) connect_thread();
  const uintptr_t* frames = rankwise_heap_tracker.frames_of(stamp);
  source_line line = nowhere;
  for (int i = 0; i < RW_HEAP_FRAMES && frames[i] != 0 && !is_programs_own(line.file); ++i) {
    line = line_at((const void*)frames[i]);
  }
  ask(self.socket, "heap", line, (word[STANDIN_WORDS]){stamp});
  has_described[stamp] = true;
}
