// What the recorder and the watchdog add to a call, and to a process's memory. The job is two
// processes' worth of ranks that meet through a store, on a direct plugin that does nothing.
#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <future>

#include "idle_plugin.hpp"

namespace {

constexpr int calls_a_round = 2000;

struct Job {
  Job(const char* ring, const std::string& folder, const std::string& store) {
    static const rw_plugin table = [] {
      rw_plugin joining_by_store = idle::plugin(RW_PLUGIN_DIRECT);
      joining_by_store.join = nullptr;
      return joining_by_store;
    }();
    setenv("RANKWISE_RECORD_CALLS", ring, 1);
    setenv("RANKWISE_RECORD_DIR", folder.c_str(), 1);
    const auto open = [&](int index) {
      return rankwise::open({.plugin = &table,
                             .store_url = "file://" + store,
                             .process_index = index,
                             .process_count = 2});
    };
    auto other = std::async(std::launch::async, open, 1);
    ranks = {open(0), other.get()};
  }

  // Nanoseconds a call.
  double round(const rw_op& op) {
    const auto start = std::chrono::steady_clock::now();
    for (rankwise::Communicator& comm : ranks) {
      for (int call = 0; call < calls_a_round; ++call) idle::run(comm, op);
    }
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    return took.count() / (calls_a_round * 2);
  }

  std::array<rankwise::Communicator, 2> ranks;
};

// The jobs take turns, so that a change in the machine's load falls on all.
void compare(const char* name, std::array<Job, 3>& jobs, const rw_op& op) {
  std::array<std::array<double, 501>, 3> rounds{};
  for (std::size_t round = 0; round < rounds[0].size(); ++round) {
    for (std::size_t job = 0; job < jobs.size(); ++job) rounds[job][round] = jobs[job].round(op);
  }
  const auto median = [&](std::size_t job) {
    std::ranges::sort(rounds[job]);
    return rounds[job][rounds[job].size() / 2];
  };
  const double off = median(0);
  const double in_memory = median(1) - off;
  const double in_file = median(2) - off;
  std::printf("%-44s%8.1f%+11.1f%+11.1f%8d%s\n", name, off, in_memory, in_file, 30,
              std::max(in_memory, in_file) <= 30 ? "" : "  MISSED");
}

long resident_kib() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

void measure(const std::string& scratch) {
  std::array<Job, 3> jobs{Job("0", "", scratch + "/off"), Job("", "", scratch + "/memory"),
                          Job("", scratch, scratch + "/file")};
  std::array<float, 2> data{};
  rw_op flat{};
  flat.struct_size = sizeof flat;
  flat.kind = RW_OP_ALL_REDUCE;
  flat.input = flat.output = rankwise::Buffer(data).c_buffer();
  flat.site = rankwise::Site::here();
  const std::array<std::int64_t, 2> shape{1, 2};
  rw_op shaped = flat;
  shaped.input.shape = shaped.output.shape = shape.data();
  shaped.input.ndim = shaped.output.ndim = 2;
  shaped.name = "all_reduce";
  shaped.via = "DDP";

  std::printf("%-44s%8s%11s%11s%8s\n", "Recorder and watchdog, ns a call", "off", "in memory",
              "in a file", "target");
  compare("all_reduce", jobs, flat);
  compare("with a shape and names, as from PyTorch", jobs, shaped);
  for (int millions = 0; millions <= 3; ++millions) {
    std::printf("resident after %d million more calls a rank: %ld KiB\n", millions, resident_kib());
    for (int round = 0; round < 1'000'000 / calls_a_round; ++round) jobs[1].round(shaped);
  }
}

}  // namespace

int main() {
  std::string scratch = std::filesystem::temp_directory_path() / "rankwise-XXXXXX";
  int status = 0;
  try {
    if (mkdtemp(scratch.data()) == nullptr) throw std::runtime_error("no folder could be made");
    measure(scratch);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "recorder_cost: %s\n", error.what());
    status = 1;
  }
  std::filesystem::remove_all(scratch);
  return status;
}
