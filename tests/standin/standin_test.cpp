// Plain NCCL programs, linked with the real libraries, over the stand-ins.
#include <doctest/doctest.h>

#include "support/command.hpp"

namespace {

using test::Environment;
using test::Outcome;
using Words = std::vector<std::string>;

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

std::string scenarios() { return test::built("bin/tests/nccl_scenarios"); }
std::string example(const std::string& name) { return test::built("bin/examples/nccl/" + name); }

// In the checkout, where the report finds the lines to quote.
Outcome rankwise(const Words& arguments, Environment environment = {}) {
  const test::TempDir folder;
  environment.emplace_back("TEST_FOLDER", folder.path());
  const Words in_checkout{"/bin/sh", "-c", R"(cd "$0" && exec "$@")", test::source(".")};
  return test::run(in_checkout + Words{test::built("bin/rankwise")} + arguments, environment);
}

Outcome simulate(const Words& arguments) { return rankwise(Words{"sim"} + arguments); }

void check(const Outcome& outcome, int status, const Words& parts) {
  INFO(outcome);
  CHECK(outcome.status == status);
  for (const std::string& part : parts) CHECK_MESSAGE(outcome.says(part), part);
}

void check_clean(const Outcome& outcome, int ranks) {
  check(outcome, 0, {"clean: " + std::to_string(ranks) + " rank"});
}

void check_found(const Words& options, const std::string& name, const std::string& kind,
                 const std::string& words) {
  check(simulate(options + Words{scenarios(), name}), 1,
        {"error[" + kind + "]", words, "scenarios_faulty.cpp:", "// here"});
}

void check_found(const std::string& name, const std::string& kind, const std::string& words) {
  check_found({"--devices", "2"}, name, kind, words);
}

}  // namespace

TEST_CASE(
    "the examples run clean, with a thread for all devices, or a thread or process for each") {
  for (const char* name : {"one_thread", "thread_per_device", "process_per_device"}) {
    check(simulate({example(name)}), 0, {"ok on 4 ranks", "clean: 4 ranks"});
  }
}

TEST_CASE("each example's bug is found at its line") {
  check(simulate({example("one_thread"), "--bug"}), 1,
        {"error[deadlock]", "one_thread.c:", "| NCCL(ncclAllReduce(", "ncclGroupStart"});
  check(simulate({example("thread_per_device"), "--bug"}), 1,
        {"error[uninitialized-data]", "thread_per_device.cpp:", "| NCCL(ncclAllReduce(",
         "elements 1-3 never written", "| CUDA(cudaMalloc(&bins"});
  check(simulate({example("process_per_device"), "--bug"}), 1,
        {"error[count-mismatch]", "ranks 0-2  examples/nccl/process_per_device.c:", "6 x float32",
         "| NCCL(ncclAllGather("});
}

TEST_CASE("a report repeats byte for byte") {
  for (const char* name : {"thread_per_device", "process_per_device"}) {
    CHECK(simulate({example(name), "--bug"}).output == simulate({example(name), "--bug"}).output);
  }
}

TEST_CASE("correct programs get their results, and no finding") {
  check_clean(
      simulate({"--devices", "3", scenarios(), "every_operation", "splitting",
                "work_shows_only_after_synchronizing", "other_kinds_of_memory", "graph_replays",
                "either_end_of_a_split_may_be_polled", "abort_releases_a_stream"}),
      3);
  check_clean(simulate({"--devices", "1", scenarios(), "every_operation"}), 1);
  check_clean(simulate({"-n", "3", "--devices", "2,1", scenarios(), "every_operation"}), 3);
}

TEST_CASE("random work over random streams gives what it would in order") {
  check_clean(simulate({"--devices", "3", scenarios(), "random_chains"}), 3);
}

TEST_CASE("a rank that sleeps is late, and not missing") {
  check_clean(simulate({"--devices", "2", scenarios(), "one_rank_is_late"}), 2);
}

TEST_CASE("mistakes in making a communicator are found") {
  check_found("ungrouped_init", "missing-rank", "between ncclGroupStart and ncclGroupEnd");
  check_found("each_rank_makes_its_own_id", "missing-rank", "another ncclUniqueId");
  check_found("two_ranks_on_one_device", "device-mismatch", "Duplicate GPU");
  check_found("sizes_differ", "group-mismatch", "rank 1 of 3");
  check_found("forks_after_using_cuda", "invalid-argument", "forked after");
}

TEST_CASE("hangs and mismatches are found among threads and among processes") {
  for (const Words& layout : {Words{"--devices", "3"}, Words{"-n", "3"}}) {
    check_found(layout, "everyone_sends_first", "deadlock", "ranks 0-2 wait for each other");
    check_found(layout, "one_rank_skips_a_call", "missing-rank", "rank 1 never reaches");
  }
  check_found("one_rank_skips_a_call", "missing-rank", "left the group  after this ncclAllReduce");
  check_found("types_differ", "dtype-mismatch", "4 x float32");
  check_found({"-n", "2"}, "one_rank_exits", "rank-failed", "status 7, after cudaMalloc at");
}

TEST_CASE("MPI's own threads do not keep a hang from being proved") {
  check(simulate({"-n", "2", "--timeout", "60s", scenarios(), "start_an_event_loop",
                  "everyone_sends_first"}),
        1, {"error[deadlock]"});
}

TEST_CASE("ungrouped calls that happen to work get a warning") {
  check(simulate({scenarios(), "ungrouped_once_connected"}), 0,
        {"warning[deadlock]", "outside a group", "// here"});
}

TEST_CASE("races are found on every run") {
  check_found("copy_does_not_follow_the_stream", "read-before-wait", "pending ncclAllReduce");
  check_found("pinned_source_is_reused", "write-in-flight", "source of cudaMemcpyAsync");
  check_found("managed_input_is_changed", "write-in-flight", "source of ncclAllReduce");
  check_found("freed_on_another_stream", "write-in-flight", "cudaFreeAsync");
  check_found("ends_without_waiting", "never-waited", "ncclBroadcast");
}

TEST_CASE("work that has not started is not taken to be done") {
  check_found("group_is_never_ended", "never-waited", "group still open");
  check_found("copy_inside_the_group", "read-before-wait", "call ncclGroupEnd first");
  check(simulate({scenarios(), "synchronizes_without_polling"}), 0,
        {"warning[read-before-wait]", "ncclCommGetAsyncError", "// here"});
}

TEST_CASE("never-written memory is followed through copies") {
  check_found("unwritten_memory_from_new", "uninitialized-data", "elements 1-3 never written");
  check_found("unwritten_memory_passes_through_the_host", "uninitialized-data", "all never");
}

TEST_CASE("a buffer or a stream that cannot be right is named") {
  check_found("host_pointer", "device-mismatch", "pageable host memory");
  check_found("memory_of_another_device", "device-mismatch", "allocated on device 1");
  check_found("stream_of_another_device", "device-mismatch", "stream is of device 1");
  check_found("count_is_in_bytes", "invalid-argument", "48 bytes past the end");
  check_found("in_place_at_the_wrong_offset", "overlapping-buffers", "own part");
}

TEST_CASE("a waived finding lets the program go on") {
  check(simulate({"--allow", "dtype-mismatch", scenarios(), "types_differ"}), 0, {"waived"});
}

TEST_CASE("polling is no hang, and a timeout shows where it is") {
  check(simulate({"-n", "2", "--timeout", "3s", scenarios(), "polls_for_ever"}), 3,
        {"inconclusive", "--timeout"});
}

TEST_CASE("a call that is not covered gives no verdict") {
  const Words program{scenarios(), "calls_what_is_not_covered"};
  check(simulate(Words{"-n", "2"} + program), 3,
        {"inconclusive", "cannot run cudaMemset2D", "// here"});
  check(rankwise(Words{"run", "--standin", "-n", "2"} + program), 1, {"cannot run cudaMemset2D"});
}

TEST_CASE("a program from nvcc runs until it launches a kernel (skipped without nvcc)" *
          doctest::skip(!HAS_NVCC)) {
  const std::string program = test::built("bin/tests/nccl_kernel");
  check_clean(simulate({program}), 1);
  check(simulate({program, "launch"}), 3, {"inconclusive", "own kernels", "kernel.cu:", "// here"});
}

TEST_CASE("a static runtime is refused before the program starts") {
  check(simulate({test::built("bin/tests/nccl_static_runtime")}), 2,
        {"CUDA runtime linked statically", "-cudart shared"});
}

TEST_CASE("a program that fails before it uses NCCL is a matter of set-up") {
  check(simulate({scenarios(), "wants_more_devices"}), 2, {"no device 7", "--devices"});
}

TEST_CASE("--standin reaches a program inside a script") {
  check_clean(simulate({"--standin", "/bin/sh", "-c", "'" + example("one_thread") + "'; true"}), 4);
  check(simulate({"--standin", "/bin/true"}), 3, {"no NCCL communicator"});
}

TEST_CASE("under `run`, mistakes give the real libraries' codes, and settings shape the devices") {
  const Words run{"run", "--standin", scenarios()};
  check(rankwise(run + Words{"refusals_have_their_codes", "abort_releases_a_stream"}), 0, {});
  check(rankwise(run + Words{"init_fails"}, {{"RANKWISE_STANDIN_FAIL_INIT", "1"}}), 0, {});
  check(rankwise(run + Words{"devices_are_as_set"}, {{"RANKWISE_STANDIN_MEMORY", "1M"},
                                                     {"RANKWISE_STANDIN_NCCL_VERSION", "2.20.5"},
                                                     {"CUDA_VISIBLE_DEVICES", "2,0,9,1"}}),
        0, {});
}

TEST_CASE("a malformed setting is named") {
  for (const char* name :
       {"RANKWISE_STANDIN_MEMORY", "RANKWISE_STANDIN_NCCL_VERSION", "RANKWISE_STANDIN_FAIL_INIT"}) {
    for (const char* value : {"G", "-1", "2.x.1", "99999999999999999999"}) {
      check(rankwise({"sim", example("one_thread")}, {{name, value}}), 2, {name});
    }
  }
}
