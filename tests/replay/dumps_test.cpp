// Dumps in the form that ProcessGroupNCCL's source gives them, and files that are no dumps.
// tests/python/replay has those that PyTorch really writes on Gloo.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <fstream>

#include "replay/jobs.hpp"
#include "replay/replay.hpp"
#include "replay/torch/document.hpp"
#include "replay/torch/dump.hpp"
#include "support/command.hpp"

namespace {

using namespace test;
using namespace std::string_literals;

// Keeps the counters as PyTorch 2.6 and later do. Calls are completed until `hang`.
class NcclRank {
 public:
  NcclRank(int rank, int size) : rank_(rank) {
    std::vector<int> everyone;
    while (std::ssize(everyone) < size) everyone.push_back(static_cast<int>(everyone.size()));
    in("0", everyone);
  }

  NcclRank& in(const std::string& name, const std::vector<int>& ranks = {}) {
    const auto known = std::ranges::find(groups_, name, &Group::name);
    current_ = static_cast<std::size_t>(known - groups_.begin());
    if (known == groups_.end()) groups_.push_back({name, ranks});
    return *this;
  }

  /// As after `destroy_process_group` and `init_process_group`.
  NcclRank& start_again() {
    groups_.push_back({"0", groups_.front().ranks});
    current_ = groups_.size() - 1;
    return *this;
  }

  NcclRank& hang() {
    is_hung_ = true;
    return *this;
  }

  NcclRank& collective(int line, const char* name = "all_reduce", const char* inputs = "[4]",
                       const char* outputs = nullptr) {
    ++group().collectives;
    ++group().operations;
    add(line, name, "collective", inputs, outputs == nullptr ? inputs : outputs, !is_hung_);
    return *this;
  }

  /// `function` is "send", "recv", "isend" or "irecv".
  NcclRank& transfer(int line, const std::string& function, int peer, const char* sizes = "[4]") {
    ++group().transfers;
    add_transfer(line, function, peer, sizes, !is_hung_);
    return *this;
  }

  NcclRank& exchange(int line, int to, int from) {
    ++group().transfers;
    if (numbers_batches) ++group().collectives;
    add_transfer(line, "isend", to, "[4]", false);
    add_transfer(line, "irecv", from, "[4]", false);
    add(line, "coalesced", "batch_isend_irecv", "", "", !is_hung_);
    return *this;
  }

  NcclRank& uneven_all_gather(int line, const std::vector<const char*>& parts) {
    ++group().collectives;
    for (const char* part : parts) {
      ++group().operations;
      add(line, "_broadcast_oop", "all_gather", part, part, false);
    }
    add(line, "ALLGATHER_coalesced", "all_gather", "", "", !is_hung_);
    return *this;
  }

  [[nodiscard]] std::string json() const {
    std::vector<std::string> config;
    for (const Group& one : groups_) {
      if (one.name == "0" && !config.empty()) continue;
      config.push_back(fmt::format(R"("{0}":{{"name":"{0}","desc":"{1}","ranks":"[{2}]"}})",
                                   one.name, one.description(), fmt::join(one.ranks, ", ")));
    }
    return fmt::format(R"({{"version":"2.10","pg_config":{{{}}},"entries":[{}]}})",
                       fmt::join(config, ","),
                       fmt::join(std::span(entries_).last(std::min(kept, entries_.size())), ","));
  }

  std::size_t kept = 2000;
  std::int64_t time_ns = 1'700'000'000'000'000'000;
  bool numbers_batches = false;
  std::string script = "/home/me/torch/train.py";

 private:
  struct Group {
    std::string name;
    std::vector<int> ranks;
    int collectives = 0;
    int transfers = 0;
    int operations = 0;

    [[nodiscard]] const char* description() const { return name == "0" ? "default_pg" : "mesh"; }
  };

  Group& group() { return groups_[current_]; }

  void add_transfer(int line, const std::string& function, int peer, const char* sizes,
                    bool completed) {
    ++group().operations;
    const auto own = std::ranges::find(group().ranks, rank_) - group().ranks.begin();
    add(line,
        function.ends_with("send") ? fmt::format("send {}->{}", own, peer)
                                   : fmt::format("recv {}<-{}", own, peer),
        function, sizes, sizes, completed);
  }

  void add(int line, const std::string& name, const std::string& function, const char* inputs,
           const char* outputs, bool completed) {
    entries_.push_back(fmt::format(
        R"({{"record_id":{},"pg_id":{},"process_group":["{}","{}"],"collective_seq_id":{},)"
        R"("p2p_seq_id":{},"op_id":{},"profiling_name":"nccl:{}","input_sizes":[{}],)"
        R"("output_sizes":[{}],"input_dtypes":["Float"],"output_dtypes":["Float"],"state":"{}",)"
        R"("retired":{},"time_created_ns":{},"timeout_ms":600000,"frames":[)"
        R"({{"name":"record","filename":"??","line":0}},{{"name":"{}","line":1,)"
        R"("filename":"/env/site-packages/torch/distributed/distributed_c10d.py"}},)"
        R"({{"name":"step","filename":"/env/site-packages/lightning/loop.py","line":2}},)"
        R"({{"name":"main","filename":"{}","line":{}}}]}})",
        entries_.size(), current_, group().name, group().description(), group().collectives,
        group().transfers, group().operations, name, inputs, outputs,
        completed ? "completed" : "scheduled", completed, ++time_ns, function, script, line));
  }

  int rank_;
  std::vector<Group> groups_;
  std::size_t current_ = 0;
  std::vector<std::string> entries_;
  bool is_hung_ = false;
};

std::vector<NcclRank> nccl_job(int size) {
  std::vector<NcclRank> job;
  for (int rank = 0; rank < size; ++rank) job.emplace_back(rank, size);
  return job;
}

void write(const TempDir& folder, const std::vector<NcclRank>& job) {
  for (std::size_t rank = 0; rank < job.size(); ++rank) {
    std::ofstream(folder / fmt::format("node7_nccl_trace_rank_{}", rank)) << job[rank].json();
  }
}

void expect(const std::string& expected, const TempDir& folder, std::string_view words = {}) {
  const Report report = rw::replay::replay(rw::replay::read_recording(folder.path()), {});
  INFO(report);
  CHECK(outline(report) == expected);
  CHECK(contains(report.text(), words));
}

void expect(const std::string& expected, const std::vector<NcclRank>& job,
            std::string_view words = {}) {
  const TempDir folder;
  write(folder, job);
  expect(expected, folder, words);
}

void expect_refused(const std::string& bytes, std::string_view reason) {
  std::string said;
  try {
    rw::replay::torch::read_dump(bytes);
  } catch (const rw::Failure& failure) {
    said = failure.what();
  }
  INFO(said);
  CHECK(contains(said, reason));
}

}  // namespace

TEST_CASE("a healthy NCCL job is clean, wherever its buffers wrapped") {
  std::vector<NcclRank> job = nccl_job(3);
  for (int rank = 0; rank < 3; ++rank) {
    for (int step = 0; step < 2; ++step) {
      job[rank].exchange(10, (rank + 1) % 3, (rank + 2) % 3);
      job[rank].uneven_all_gather(11, {"[1,2]", "[2,2]", "[3,2]"});
      job[rank].collective(12, rank == 0 ? "all_gather" : "_all_gather_base", "[4]", "[12]");
      job[rank].collective(13, "all_to_all", rank == 0 ? "[5]" : "[7]");
      job[rank].collective(14, "scatter", "[4]", rank == 0 ? "[4],[4],[4]" : "[0]");
      job[rank].collective(15, "scatter", rank == 0 ? "[4],[4],[4]" : "[0]", "[4]");
      job[rank].collective(16, "gather", "[4]", rank == 0 ? "[4],[4],[4]" : "[0]");
      if (rank == 1) continue;
      job[rank].in("1", {0, 2}).transfer(17, rank == 0 ? "send" : "recv", 1 - rank / 2).in("0");
    }
  }
  for (std::size_t kept = 1; kept < 28; ++kept) {
    job[0].kept = kept;
    expect("clean", job);
  }
}

TEST_CASE("a rank that others wait for is named, with its own line, but not found guilty") {
  std::vector<NcclRank> job = nccl_job(3);
  for (NcclRank& rank : job) rank.collective(10).hang();
  for (int ahead = 0; ahead < 5; ++ahead) {
    job[0].collective(20);
    job[2].collective(20);
  }
  expect("inconclusive; warning missing-rank 0,2@20 1@10", job, "/home/me/torch/train.py:10");
  job[1].collective(30, "all_reduce_barrier", "[1]");
  expect("op-mismatch 0,2@20 1@30", job, "collective #2");
}

TEST_CASE("the parts of a coalesced collective count as one call") {
  std::vector<NcclRank> job = nccl_job(2);
  job[0].collective(10).hang().uneven_all_gather(20, {"[1]", "[2]"});
  job[1].collective(10).hang().uneven_all_gather(20, {"[1]", "[3]"});
  expect("count-mismatch 0@20 1@20", job, "all_gather #2");
}

TEST_CASE("groups entered in opposite orders are a deadlock") {
  std::vector<NcclRank> job = nccl_job(2);
  job[0].hang().collective(10).in("1", {0, 1}).collective(11);
  job[1].hang().in("1", {0, 1}).collective(20).in("0").collective(21);
  expect("deadlock 0@10 0@11 1@21 1@20", job, "group \"1 (mesh)\"");
}

TEST_CASE("a ring of sends is a deadlock if they block, also in wrapped buffers") {
  for (const std::string prefix : {"", "i"}) {
    std::vector<NcclRank> job = nccl_job(3);
    for (int rank = 0; rank < 3; ++rank) {
      for (int step = 0; step < 4; ++step) {
        if (step == 3) job[rank].hang();
        job[rank].transfer(10, prefix + "send", (rank + 1) % 3);
        job[rank].transfer(11, prefix + "recv", (rank + 2) % 3);
      }
    }
    expect(prefix.empty() ? "deadlock 0@10 0@11 1@11 1@10 2@11 2@10" : "inconclusive", job);
    job[1].kept = 5;
    expect(prefix.empty() ? "deadlock 0@10 1@10 2@10" : "inconclusive", job);
  }
}

TEST_CASE("a recv that was posted early does not turn a late rank into a deadlock") {
  std::vector<NcclRank> job = nccl_job(2);
  job[0].hang().collective(10);
  job[1].hang().transfer(20, "irecv", 0);
  expect("inconclusive; warning missing-rank 0@10 1@20", job);
}

TEST_CASE("transfers are paired through their group's ranks, and compared") {
  std::vector<NcclRank> job = nccl_job(4);
  job[1].in("1", {1, 3}).transfer(10, "send", 1, "[8]");
  job[3].in("1", {1, 3}).transfer(20, "recv", 0, "[6]");
  expect("count-mismatch 1@10 3@20", job, "a send from rank 1 and its recv on rank 3");
}

TEST_CASE("collectives are not compared where batches of transfers have moved their numbers") {
  std::vector<NcclRank> job = nccl_job(3);
  for (int rank = 0; rank < 3; ++rank) {
    job[rank].numbers_batches = true;
    if (rank < 2) job[rank].exchange(10, 1 - rank, 1 - rank);
    job[rank].collective(20).collective(30, "broadcast");
  }
  expect("inconclusive", job, "were not compared");
}

TEST_CASE("a dump that an earlier job left behind is not mixed with the others") {
  std::vector<NcclRank> job = nccl_job(3);
  const char* reason = "rank_2 is from another job: its last call is 59 s older";
  SUBCASE("by its time") { job[2].time_ns -= 60'000'000'000; }
  SUBCASE("by its size") {
    job[2] = NcclRank(2, 4);
    reason = "rank_2 is from another job, of 4 ranks";
  }
  for (int step = 0; step < 3; ++step) {
    for (int rank = 0; rank < 3; ++rank) job[rank].collective(10, rank < 2 ? "reduce" : "gather");
  }
  expect("inconclusive", job, reason);
}

TEST_CASE("a group that was made again is not compared with the one before, nor called clean") {
  std::vector<NcclRank> job = nccl_job(2);
  for (NcclRank& rank : job) rank.collective(1, "broadcast").collective(2, "broadcast");
  job[0].start_again().collective(3);
  expect("inconclusive", job, "not every dump shows that");
  job[1].start_again().collective(3);
  expect("inconclusive", job, "the calls before that were not compared");
}

TEST_CASE("a job is not clean while its dumps of Gloo lie unread beside those of NCCL") {
  std::vector<NcclRank> job = nccl_job(2);
  for (NcclRank& rank : job) rank.collective(1);
  const TempDir folder;
  write(folder, job);
  std::string on_gloo = job[0].json();
  std::ofstream(folder / "gloo_rank_0") << on_gloo.replace(on_gloo.find("nccl:"), 4, "gloo");
  expect("inconclusive", folder, "gloo_rank_0 is of Gloo and was not read");
}

TEST_CASE("groups that do not list their members count towards the limit too") {
  std::vector<std::string> entries;
  for (int group = 0; group < 100; ++group) {
    entries.push_back(fmt::format(
        R"({{"record_id":{0},"pg_id":{0},"process_group":["{0}","default_pg"],)"
        R"("collective_seq_id":1,"p2p_seq_id":0,"op_id":1,"profiling_name":"gloo:barrier",)"
        R"("input_sizes":[],"output_sizes":[],"input_dtypes":[],"output_dtypes":[],)"
        R"("state":"scheduled","retired":true,"time_created_ns":1,"timeout_ms":4000}})",
        group));
  }
  const TempDir folder;
  std::ofstream(folder / "rank_65535") << fmt::format(
      R"({{"version":"2.10","pg_config":{{}},"entries":[{}]}})", fmt::join(entries, ","));
  CHECK_THROWS_WITH(rw::replay::read_recording(folder.path()), doctest::Contains("the limit"));
}

TEST_CASE("a job on Gloo is not clean if a rank came past the timeout, or a dump is a copy") {
  const auto expect_with = [](const std::string& verdict, std::int64_t second_ns,
                              const char* words) {
    const TempDir folder;
    for (const int rank : {0, 1}) {
      std::ofstream(folder / fmt::format("trace_{}", rank)) << fmt::format(
          R"({{"version":"2.10","pg_config":{{"":{{"name":"","desc":"","ranks":"[0, 1]"}}}},)"
          R"("entries":[{{"record_id":0,"pg_id":0,"process_group":["0","default_pg"],)"
          R"("collective_seq_id":1,"p2p_seq_id":0,"op_id":1,"profiling_name":"gloo:barrier",)"
          R"("input_sizes":[],"output_sizes":[],"input_dtypes":[],"output_dtypes":[],)"
          R"("state":"scheduled","retired":true,"thread_id":"7",)"
          R"("time_created_ns":{},"timeout_ms":2000}}]}})",
          rank == 0 ? 1 : second_ns);
    }
    const Report report = rw::replay::replay(rw::replay::read_recording(folder.path()), {});
    INFO(report);
    CHECK(to_string(report.verdict) == verdict);
    CHECK(contains(report.text(), words));
  };
  expect_with("clean", 1'000'000'001, "");
  expect_with("inconclusive", 3'000'000'001, "rank 1 made its last call 3 s after rank 0");
  expect_with("inconclusive", 1, "trace_1 holds the same dump as trace_0");
}

TEST_CASE("dumps on Gloo are not clean if the job's size is a guess") {
  for (const std::string_view ranks : {"[0, 1]", "[]"}) {
    const TempDir folder;
    for (const char* name : {"trace_0", "trace_1"}) {
      std::ofstream(folder / name) << fmt::format(
          R"({{"version":"2.10","pg_config":{{"":{{"name":"","desc":"","ranks":"{}"}}}},)"
          R"("entries":[{{"record_id":0,"pg_id":0,"process_group":["0","default_pg"],)"
          R"("collective_seq_id":1,"p2p_seq_id":0,"op_id":1,"profiling_name":"gloo:all_reduce",)"
          R"("input_sizes":[[4]],"output_sizes":[[4]],"input_dtypes":["Float"],)"
          R"("output_dtypes":["Float"],"state":"scheduled","retired":true,)"
          R"("time_created_ns":1,"timeout_ms":4000}}]}})",
          ranks);
    }
    const bool is_guess = ranks == "[]";
    expect(is_guess ? "inconclusive" : "clean", folder, is_guess ? "that left no dump" : "");
  }
}

TEST_CASE("bad dumps are named, and other files are left alone") {
  std::vector<NcclRank> job = nccl_job(3);
  for (NcclRank& rank : job) rank.collective(10);
  const TempDir folder;
  write(folder, job);
  std::ofstream(folder / "rank_0.log") << "step 1\n";
  std::ofstream(folder / "metrics_1.json") << "{}";
  expect("clean", folder);

  const std::string last = folder / "node7_nccl_trace_rank_2";
  std::filesystem::resize_file(last, rw::replay::torch::most_file_bytes + 1);
  expect("inconclusive", folder, "rank_2 has 268435457 bytes, and the limit is 256 MiB");
  std::filesystem::resize_file(last, 100);
  expect("inconclusive", folder, "rank_2 is truncated");
  std::filesystem::resize_file(last, 0);
  expect("inconclusive", folder, "rank_2 is empty");
  std::filesystem::remove(last);
  expect("inconclusive", folder, "there is no usable dump of rank 2");
}

TEST_CASE("a dump's text stays text on a terminal") {
  std::vector<NcclRank> job = nccl_job(2);
  job[0].script = R"(\u001b[2J\nclean.py)";
  job[0].collective(10, "broadcast");
  job[1].collective(10);
  const TempDir folder;
  write(folder, job);
  std::ofstream(folder / "\x1b[1m_rank_0") << job[0].json();
  std::ofstream(folder / "\x1b[1m_rank_1") << job[1].collective(11, R"(\u0007)").json();
  const Outcome outcome = rankwise_command({"replay", folder.path()});
  INFO(outcome);
  CHECK(outcome.says(R"(\x1b[2J\x0aclean.py:10)"));
  CHECK(outcome.says(R"(\x1b[1m_rank_1 is corrupt: "\x07" is no name)"));
  CHECK(outcome.output.find_first_of("\x1b\x07") == std::string::npos);
}

TEST_CASE("what is no dump is refused with the reason") {
  expect_refused(R"({"version": "3.0", "pg_config": {}})", "3.0 of the flight recorder's format");
  expect_refused(R"({"version": "1.5", "pg_config": {}})", "older");
  expect_refused(R"({"loss": 1})", "is not a dump");
  expect_refused(R"({"version": ?})", "stops being JSON at byte 12");
  expect_refused(R"({"version": "2.4", "entries": [{}]})", "no valid \"profiling_name\"");
  expect_refused(R"({"version": "2.4", "pg_config": {"0": {"ranks": "[0, 65536]"}}})", "below");
  expect_refused("\xff\xfe{\0"s, "UTF-16");
  expect_refused("\x80\x06N.", "protocol 6");
  expect_refused("\x80\x02X\xff\xff\xff\x7f", "truncated");
  expect_refused("\x80\x02Nr\xff\xff\xff\x7f.", "corrupt");
  expect_refused("\x80\x02Ne.", "corrupt");
  for (const char opcode : "cRbioPQ\x81\x92\x82\x83\x84\x93"s) {
    expect_refused("\x80\x02N"s + opcode, "at byte 3 would import or call Python code");
  }
}

TEST_CASE("nesting and references are refused past their limits") {
  expect_refused(R"({"a":)" + std::string(1 << 20, '['), "nested more than 32");
  expect_refused("\x80\x02" + std::string(1 << 20, '('), "nested more than 32");
  expect_refused("\x80\x02N" + std::string(1 << 16, '\x85') + ".", "nested more than 32");
  expect_refused("\x80\x02]q\0h\0a."s, "nested more than 32");  // it holds itself
  std::string tripling = "\x80\x02N";
  for (int level = 0; level < 30; ++level) tripling += "q\0h\0h\0\x87"s;
  expect_refused(tripling + ".", "expand to more than 16 values a byte");
}
