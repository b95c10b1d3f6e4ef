#include "campaign/warm_pythons.hpp"

#include <sys/socket.h>

#include <array>

#include "process/children.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"

namespace rw::sim {

using namespace std::chrono_literals;

WarmPythons::WarmPythons(const ProgramRun& program, const std::atomic<int>& signal) {
  Listener& listener = listener_.emplace();
  listener.close();  // so that one that fails does not wait to be heard
  std::vector<ChildSpec> children = describe_children(
      program, plan_layout(program.options.ranks, program.options.devices), listener, {}, {});
  if (!program.is_python) return;
  std::erase_if(children, [](const ChildSpec& child) { return child.forked_by.has_value(); });
  std::vector<Descriptor> far_ends;
  for (ChildSpec& child : children) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail(RW_ERROR_SETUP, "cannot start the job: {}; raise `ulimit -n`", error_text());
    }
    sockets_.emplace_back(ends[0]);
    child.inherited = {far_ends.emplace_back(ends[1]).get()};
    child.environment.emplace_back(settings::fork_server.name, std::to_string(ends[1]));
  }
  const Backstage silent{[](int, std::string_view) {}};
  supervisor_.emplace(children, &silent);
  far_ends.clear();
  if (!await_readiness(signal)) {
    supervisor_.reset();
    return;
  }
  for (const Descriptor& socket : sockets_) servers_.push_back(socket.get());
}

bool WarmPythons::await_readiness(const std::atomic<int>& signal) {
  for (const Descriptor& socket : sockets_) {
    std::array<pollfd, 1> watched{{{socket.get(), POLLIN, 0}}};
    while (watched[0].revents == 0) {
      if (signal != 0 || !supervisor_->poll(watched, 100ms).exits.empty()) return false;
    }
    if (char word = 0; recv(socket.get(), &word, 1, 0) <= 0) return false;
  }
  return true;
}

}  // namespace rw::sim
