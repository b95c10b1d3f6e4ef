// A Python process's messages to `rankwise sim` about itself.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "platform/keeper.hpp"
#include "platform/threads.hpp"
#include "process/client.hpp"
#include "process/lifeline.hpp"
#include "rankwise/rankwise.h"

using namespace rw;
using namespace rw::sim;

namespace {

[[maybe_unused]] const bool is_marked = (lifeline::mark_as_python(), true);

// News is lost only if the simulator has gone, and then the next request says so.
void tell(const News& news) noexcept {
  try {
    lifeline::tell(news);
  } catch (const Failure&) {
    return;
  }
}

}  // namespace

extern "C" {

/// `node_processes` gets how many processes of the job share this one's node.
RW_EXPORT rw_error* rwpy_claim(std::int32_t rank, std::int32_t world_size,
                               std::int32_t* node_processes) {
  try {
    claim_place(rank, world_size);
    *node_processes = current_caller().session->placement.local_count;
    return nullptr;
  } catch (...) {
    const Failure failure = current_failure();
    return rw_error_create(failure.status, failure.what());
  }
}

RW_EXPORT void rwpy_tell_note(const char* text) { tell(Note{text}); }

RW_EXPORT void rwpy_tell_foreground_thread(std::int32_t thread_id) {
  tell(ThreadRole{ThreadRole::Kind::foreground, thread_id});
}

RW_EXPORT void rwpy_tell_watcher_thread() {
  tell(ThreadRole{ThreadRole::Kind::watcher, this_thread_id()});
}

RW_EXPORT void rwpy_tell_position(rw_site site) { tell(Position{site}); }

RW_EXPORT void rwpy_tell_handling(const char* cause, rw_site site, bool is_fatal) {
  tell(Handling{{cause, site}, is_fatal});
}

RW_EXPORT void rwpy_tell_mishap(const char* cause, rw_site site, bool is_obstacle,
                                std::int32_t intended_rank) {
  tell(Mishap{{cause, site}, is_obstacle, intended_rank});
}

RW_EXPORT void rwpy_say_farewell(std::int32_t code) { lifeline::say_farewell(code); }

RW_EXPORT void rwpy_discard_errors() {
  dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
}

/// `exit` will stop short of the libraries that are loaded by now. PyTorch's destructors only undo
/// its tables of operators, which takes longer than a short script does.
RW_EXPORT void rwpy_skip_earlier_destructors() {
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

/// Makes this process the keeper of the children that it has forked. It never returns.
RW_EXPORT void rwpy_run_keeper(const std::int32_t* pids, std::size_t count, std::int32_t channel) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  std::vector<ChildPlan> children(count);
  for (std::size_t i = 0; i < count; ++i) children[i].pid = pids[i];
  run_keeper(children, channel);
}

RW_EXPORT bool rwpy_await_question() { return lifeline::await_question(); }
}
