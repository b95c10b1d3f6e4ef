#include "standin/hub/hub.hpp"

#include <sys/wait.h>

#include <filesystem>

#include "platform/shared_library.hpp"
#include "rankwise/rankwise.h"
#include "support/settings.hpp"

namespace rw::standin {
namespace {

namespace fs = std::filesystem;

std::string in_front_of_variable(const std::string& value, const char* name) {
  const std::string_view rest = or_empty(std::getenv(name));
  return rest.empty() ? value : fmt::format("{}:{}", value, rest);
}

// Preloading wins over any path that a program has built in, and a link gives it one with no
// spaces.
Environment variables_for(const sim::Listener& listener, bool explains) {
  const std::string folder =
      library_folder(reinterpret_cast<const void*>(&rw_version)) + "/rankwise/standin";
  const std::string link = listener.folder() + "/standin";
  std::error_code error;
  fs::create_directory_symlink(folder, link, error);
  std::string preloaded;
  for (const char* name : {"libcudart.so.13", "libcudart.so.12", "libnccl.so.2"}) {
    if (!fs::exists(fs::path(link) / name, error)) {
      fail(RW_ERROR_SETUP, "the stand-in {} is missing from {}; build or install it", name,
           printable(folder));
    }
    preloaded += fmt::format("{}{}/{}", preloaded.empty() ? "" : ":", link, name);
  }
  const std::string tracker = link + "/../librankwise_heap.so";
  if (explains && fs::exists(tracker, error)) preloaded = tracker + ":" + preloaded;
  Environment variables{
      {settings::standin_socket.name, listener.path()},
      {"LD_PRELOAD", in_front_of_variable(preloaded, "LD_PRELOAD")},
      {"ASAN_OPTIONS", in_front_of_variable("verify_asan_link_order=0", "ASAN_OPTIONS")}};
  if (explains) variables.emplace_back(settings::standin_lines.name, "1");
  return variables;
}

const char* as_users_know_it(std::string_view path) {
  static const std::string here = [] {
    std::error_code unknown;
    const std::string folder = fs::current_path(unknown);
    return (folder.empty() ? "." : folder) + '/';
  }();
  if (path.starts_with(here)) path.remove_prefix(here.size());
  if (path.starts_with("./")) path.remove_prefix(2);
  return path.empty() ? nullptr : intern(path);
}

// It points into `message`.
Invocation parse(std::string_view message) {
  standin_request request{};
  message.remove_prefix(message.copy(reinterpret_cast<char*>(&request), sizeof request));
  const auto next_text = [&] {
    const std::string_view text = message.substr(0, message.find('\0'));
    message.remove_prefix(std::min(text.size() + 1, message.size()));
    return text;
  };
  Invocation invocation;
  std::ranges::copy(request.words, invocation.words.begin());
  invocation.device = request.device;
  invocation.capture_mode = request.capture_mode;
  invocation.name = next_text();
  invocation.site = {as_users_know_it(next_text()), request.line};
  while (!message.empty()) invocation.environment.push_back(next_text());
  return invocation;
}

}  // namespace

Hub::Hub(const sim::Options& options, bool explains)
    : machine_(options, Setup::from_environment()),
      variables_(variables_for(listener_, explains)) {}

std::span<pollfd> Hub::descriptors(int other) {
  polled_.assign(1, {listener_.descriptor(), POLLIN, 0});
  for (const Connection& connection : connections_) {
    polled_.push_back({connection.channel.descriptor(), POLLIN, 0});
  }
  if (other >= 0) polled_.push_back({other, POLLIN, 0});
  return polled_;
}

bool Hub::serve() {
  bool has_news = false;
  const pollfd* polled = polled_.data();
  for (Connection& connection : connections_) {
    if ((++polled)->revents == 0 || connection.is_dropped) continue;
    has_news = true;
    if (const auto message = connection.channel.receive(false)) receive(connection, *message);
    if (connection.channel.ended()) part_with(connection);
  }
  connections_.remove_if([](const Connection& connection) { return connection.is_dropped; });
  while (auto channel = polled_.front().revents == 0 ? std::nullopt : listener_.accept()) {
    connections_.emplace_back(std::move(*channel));
    has_news = true;
  }
  send_answers();
  return has_news;
}

bool Hub::has_mail() {
  const std::span<pollfd> polled = descriptors();
  return poll(polled.data(), polled.size(), 0) != 0;
}

void Hub::receive(Connection& connection, const std::string& message) {
  const Invocation invocation = parse(message);
  connection.awaits_answer = true;
  if (connection.caller != nullptr && invocation.name == "heap") {
    const auto stamp = static_cast<sim::Stamp>(invocation.words[0]);
    return connection.process->memory.heap().add(stamp, invocation.site);
  }
  if (connection.caller != nullptr) return machine_.invoke(*connection.caller, invocation);
  if (invocation.name == "process") return greet_process(connection, invocation);
  if (invocation.name == "thread") return greet_thread(connection, invocation);
  connection.exit_code = static_cast<int>(invocation.words[0]);
}

void Hub::greet_process(Connection& connection, const Invocation& hello) {
  const auto pid = static_cast<int>(hello.words[0]);
  connection.process = &machine_.add_process(pid, static_cast<int>(hello.words[1]), hello);
  connection.watch.emplace(pid);
}

// After an exec, the latest process of that id is the one.
void Hub::greet_thread(Connection& connection, const Invocation& hello) {
  for (const Connection& other : connections_) {
    if (other.watch && !other.is_dropped &&
        other.process->pid == static_cast<int>(hello.words[0])) {
      connection.process = other.process;
    }
  }
  if (connection.process == nullptr) return part_with(connection);
  connection.caller = &machine_.add_caller(*connection.process, static_cast<int>(hello.words[1]));
}

void Hub::part_with(Connection& connection) {
  if (std::exchange(connection.is_dropped, true)) return;
  if (connection.caller != nullptr) machine_.remove_caller(*connection.caller);
  if (!connection.watch) return;
  for (Connection& other : connections_) {
    if (other.process == connection.process) part_with(other);
  }
  departures_.push_back({connection.process, connection.exit_code
                                                 ? W_EXITCODE(*connection.exit_code, 0)
                                                 : connection.watch->wait_status()});
}

void Hub::send_answers() {
  for (Connection& connection : connections_) {
    const Caller* caller = connection.caller;
    if (!connection.awaits_answer || (caller != nullptr && caller->is_in_call)) continue;
    connection.awaits_answer = false;
    standin_answer answer{};
    if (caller != nullptr) {
      answer = {caller->result, static_cast<std::int32_t>(caller->process.devices.size())};
    }
    connection.channel.send({reinterpret_cast<const char*>(&answer), sizeof answer});
  }
}

bool Hub::cut_queries(Clock::time_point time) {
  bool has_cut = false;
  for (Caller& caller : machine_.callers) {
    if (!caller.asking_since || caller.is_stopped || *caller.asking_since > time) continue;
    Machine::cut_short(caller);
    has_cut = true;
  }
  send_answers();
  return has_cut;
}

bool Hub::has_queries() const {
  return std::ranges::any_of(machine_.callers, [](const Caller& caller) {
    return caller.asking_since && !caller.is_stopped;
  });
}

void Hub::dismiss_stopped_callers() {
  for (Connection& connection : connections_) {
    if (connection.caller != nullptr && connection.caller->is_stopped) part_with(connection);
  }
  connections_.remove_if([](const Connection& connection) { return connection.is_dropped; });
}

void Hub::hang_up() {
  connections_.clear();
  listener_.close();
}

}  // namespace rw::standin
