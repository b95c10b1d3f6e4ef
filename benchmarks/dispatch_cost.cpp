// What the core adds to a call: an all_reduce and its wait, on a plugin that does nothing.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <thread>

#include "idle_plugin.hpp"

namespace {

// The median of many short rounds, few of which another process interrupts.
template <class Call>
void measure(const char* name, Call call) {
  constexpr std::uint64_t calls = 2000;
  std::array<double, 1001> rounds{};
  idle::submissions = 0;
  for (double& nanoseconds : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (std::uint64_t i = 0; i < calls; ++i) call();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    nanoseconds = took.count() / calls;
  }
  if (idle::submissions != calls * rounds.size()) {
    throw std::runtime_error("the plugin did not get one submission for each call");
  }
  std::ranges::sort(rounds);
  std::printf("%s %.1f\n", name, rounds[rounds.size() / 2]);
}

void measure_c(const char* name, rankwise::Communicator& comm) {
  std::array<float, 2> data{};
  rw_op op{};
  op.struct_size = sizeof op;
  op.kind = RW_OP_ALL_REDUCE;
  op.input = op.output = rankwise::Buffer(data).c_buffer();
  measure(name, [&] { idle::run(comm, op); });
}

}  // namespace

int main() try {
  // As in a real job. The C and C++ runtimes skip atomic updates until a second thread starts.
  std::thread([] {}).join();

  static const rw_plugin direct_table = idle::plugin(RW_PLUGIN_DIRECT);
  rankwise::Communicator direct = rankwise::open({.plugin = &direct_table});
  measure_c("direct_c_ns", direct);
  std::array<float, 2> data{};
  measure("direct_cpp_ns", [&] { direct.all_reduce(data).wait(); });

  // Comparing calls is an exchange with the other rank, and so not dispatch.
  static const rw_plugin ordered_table = idle::plugin(0);
  rankwise::Communicator ordered = rankwise::open({.plugin = &ordered_table, .checks = false});
  measure_c("ordered_c_ns", ordered);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "dispatch_cost: %s\n", error.what());
  return 1;
}
