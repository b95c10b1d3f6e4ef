// A rank that works until a call fails, shrinks, and ends once only so many ranks are left:
//
//     survivor FOLDER SEED RANKS_LEFT [RANK:FATE...]
//
// It keeps a diary in FOLDER/<rank>. A fate, for the rank that it names, is one of:
//
//     idles       makes no call, and waits to be killed
//     splits      likewise, after a split in which it joins no group
//     forks       likewise, beside a child that lives on
//     exits=S     exits with status S, without closing
//     abandons    starts a long all_reduce, and exits with status 0
//     opening=N   kills itself halfway through connecting its N-th group
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "rankwise/plugin.h"
#include "workload.hpp"

namespace {

using namespace rankwise;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

const rw_plugin* real_plugin = nullptr;
int openings_left = 0;

// It dies at its first read, when the others may already have its address.
rw_error* open_or_die(const rw_group_info* info, rw_group** group) {
  if (--openings_left != 0) return real_plugin->open(info, group);
  rw_store store = *info->store;
  store.get = [](void*, const char*, std::int64_t, rw_value_sink, void*) -> rw_error* {
    kill(getpid(), SIGKILL);
    return nullptr;
  };
  rw_group_info doomed = *info;
  doomed.store = &store;
  real_plugin->open(&doomed, group);
  kill(getpid(), SIGKILL);
  return nullptr;
}

const rw_plugin* plugin_that_dies(int opening) {
  static std::string path;
  const auto find = [](void*, const rw_plugin_status* status) {
    if (status->name == variable("RANKWISE_BACKEND")) path = status->path;
  };
  detail::check(rw_list_plugins(find, nullptr));
  void* entry = dlsym(dlopen(path.c_str(), RTLD_NOW), "rw_plugin_entry");
  real_plugin = reinterpret_cast<decltype(&rw_plugin_entry)>(entry)();
  openings_left = opening;
  static rw_plugin table = *real_plugin;
  table.open = open_or_die;
  table.init = [](const rw_services*) -> rw_error* { return nullptr; };  // listing has done it
  return &table;
}

class Survivor {
 public:
  Survivor(const std::string& folder, unsigned seed, int ranks_left, std::string fate)
      : diary_(folder + "/" + variable("RANK")),
        seed_(seed),
        ranks_left_(ranks_left),
        fate_(std::move(fate)) {}

  int run() {
    try {
      note("pid " + std::to_string(getpid()));
      comm_ =
          open({.plugin = fate_.starts_with("opening=") ? plugin_that_dies(number()) : nullptr});
      note("ready");
      meet_fate();
      while (!work()) shrink();
      note("done");
      return 0;
    } catch (const Error& error) {
      note_error("ended", error);
      return 3;
    } catch (const std::exception& error) {
      note(std::string("wrong ") + error.what());
      return 4;
    }
  }

 private:
  [[nodiscard]] int number() const { return std::stoi(fate_.substr(fate_.find('=') + 1)); }

  void meet_fate() {
    if (fate_.starts_with("exits=")) std::exit(number());
    if (fate_ == "abandons") {
      static auto& values = *new std::vector<float>(100'000);
      const Work work = comm_.all_reduce(values);
      std::exit(0);
    }
    if (fate_ == "forks" && fork() != 0) note("forked");
    if (fate_ == "splits") static_cast<void>(comm_.split(-1).get());
    while (fate_ == "idles" || fate_ == "forks" || fate_ == "splits") pause();
  }

  bool work() {
    try {
      for (int step = 0; comm_.size() > ranks_left_ || step < test::kinds_of_step; ++step) {
        test::take_step(comm_, seed_, step);
      }
      comm_.barrier().wait();
      return true;
    } catch (const Error& error) {
      if (error.status() != Status::peer_lost && error.status() != Status::timeout) throw;
      note_error("failed", error);
      return false;
    }
  }

  void shrink() {
    if (seed_ % 2 == 0) comm_.abort();
    comm_ = comm_.shrink();
    std::string line = "shrank";
    for (int rank = 0; rank < comm_.size(); ++rank) {
      line += " " + std::to_string(comm_.world_rank(rank));
    }
    note(line);
    seed_ += 2;
  }

  void note_error(const std::string& word, const Error& error) {
    std::string line = word + " " +
                       std::to_string(std::chrono::steady_clock::now().time_since_epoch().count()) +
                       " status=" + std::to_string(static_cast<int>(error.status())) + " lost=";
    for (const int rank : error.lost_ranks()) line += std::to_string(rank) + ",";
    std::string message = error.what();
    std::ranges::replace(message, '\n', ' ');
    note(line + " " + message);
  }

  void note(const std::string& line) { diary_ << line << std::endl; }

  std::ofstream diary_;
  unsigned seed_;
  int ranks_left_;
  std::string fate_;
  Communicator comm_;
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() < 4) return 2;
  std::string fate;
  for (const std::string& word : std::span(words).subspan(4)) {
    if (word.starts_with(variable("RANK") + ":")) fate = word.substr(word.find(':') + 1);
  }
  return Survivor(words[1], std::stoul(words[2]), std::stoi(words[3]), fate).run();
}
