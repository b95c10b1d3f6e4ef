#pragma once

#include <poll.h>

#include <chrono>
#include <map>
#include <span>

#include "engine/engine.hpp"
#include "launch/layout.hpp"
#include "process/channel.hpp"

namespace rw::sim {

/// Carries requests from the ranks' threads to the engine, and its replies back.
class Server {
 public:
  using Clock = std::chrono::steady_clock;

  Server(Engine& engine, const std::vector<ProcessSlot>& layout, Model model)
      : engine_(engine), layout_(layout), model_(model), occupants_(layout.size()) {}

  [[nodiscard]] const Listener& listener() const { return listener_; }

  /// What to poll before `serve`.
  std::span<pollfd> descriptors();
  /// True if a request came.
  bool serve();
  void send_replies();

  /// Forgets a process that has ended.
  void disconnect(int process);
  /// Ranks take this as the order to exit.
  void hang_up();

  /// False only if the process is proved unable to make a request until the engine replies.
  [[nodiscard]] bool may_run(const Process& process) const;

  /// Ends the waits for a seeded answer that have lasted `grace`, and past their own timeout.
  void cut_long_waits(Clock::duration grace);

  [[nodiscard]] bool was_reached() const { return was_reached_; }
  [[nodiscard]] bool misses_heap() const { return misses_heap_; }
  /// Why a process was turned away, if one was.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

 private:
  struct Connection {
    Channel channel;
    Thread* thread = nullptr;  // once it has said hello
    int thread_id = 0;
    Clock::time_point asked_at{};
    std::chrono::nanoseconds timeout{};
  };

  using Connections = std::map<std::size_t, Connection>;

  void greet(std::size_t key, Connection& connection, const std::string& message);
  void answer(Connection& connection, const std::string& message);
  Connections::iterator drop(Connections::iterator connection);

  Engine& engine_;
  const std::vector<ProcessSlot>& layout_;
  Model model_;
  Listener listener_;
  Connections connections_;  // by the tag of their engine thread
  std::size_t accepted_ = 0;
  std::vector<int> occupants_;  // the pid that speaks for each process
  std::vector<pollfd> polled_;
  bool was_reached_ = false;
  bool misses_heap_ = false;
  std::string refusal_;
};

}  // namespace rw::sim
