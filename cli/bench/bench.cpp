#include "bench.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "conform/launch.hpp"
#include "plan.hpp"
#include "platform/descriptor.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"
#include "support/vocabulary.hpp"

namespace rw::bench {
namespace {

/// Where rank 0 leaves its rows, since the launcher labels what ranks print.
class ResultsFile {
 public:
  ResultsFile() : path_(std::filesystem::temp_directory_path() / "rankwise-bench-XXXXXX") {
    if (Descriptor(mkstemp(path_.data()))) return;
    const std::string reason = error_text();
    fail(RW_ERROR_SETUP, "cannot create {}: {}; set TMPDIR to a writable folder", printable(path_),
         reason);
  }
  ~ResultsFile() { unlink(path_.c_str()); }
  ResultsFile(const ResultsFile&) = delete;
  ResultsFile& operator=(const ResultsFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

  [[nodiscard]] std::vector<Row> read() const {
    std::vector<Row> rows;
    std::ifstream file(path_, std::ios::binary);
    for (Row row{}; file.read(reinterpret_cast<char*>(&row), sizeof row);) rows.push_back(row);
    return rows;
  }

 private:
  std::string path_;
};

struct Rates {
  Rates(const Plan& plan, std::uint64_t count, const Row& row)
      : bytes(count * plan.type.size),
        algorithm(static_cast<double>(bytes) / row.timing.median_us / 1e3),
        bus(algorithm * plan.bus_factor()) {}

  std::uint64_t bytes;
  double algorithm;  // GB/s
  double bus;
};

void print_json(const Plan& plan, const std::vector<Row>& rows) {
  fmt::print("[");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Rates rates(plan, plan.counts[i], rows[i]);
    const Timing& timing = rows[i].timing;
    fmt::print(R"({}{{"bytes": {}, "count": {}, "median_us": {:.6g}, "min_us": {:.6g}, )"
               R"("max_us": {:.6g}, "algbw_gb_s": {:.6g}, "busbw_gb_s": {:.6g}, "calls": {}, )"
               R"("wrong": {}}})",
               i == 0 ? "" : ",\n ", rates.bytes, plan.counts[i], timing.median_us, timing.min_us,
               timing.max_us, rates.algorithm, rates.bus, timing.calls, rows[i].wrong);
  }
  fmt::print("]\n");
}

void print_table(const Plan& plan, const std::vector<Row>& rows) {
  fmt::print("{:>12} {:>12} {:>12} {:>12} {:>11} {:>11} {:>9} {:>6}\n", "bytes", "median us",
             "min us", "max us", "algbw GB/s", "busbw GB/s", "calls", "wrong");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Rates rates(plan, plan.counts[i], rows[i]);
    const Timing& timing = rows[i].timing;
    fmt::print("{:>12} {:>12.3f} {:>12.3f} {:>12.3f} {:>11.3f} {:>11.3f} {:>9} {:>6}\n",
               rates.bytes, timing.median_us, timing.min_us, timing.max_us, rates.algorithm,
               rates.bus, timing.calls, rows[i].wrong);
  }
}

std::string title(const conform::Subject& subject, const Plan& plan, const Request& request) {
  std::string text = request.operation;
  if (reduces(plan.kind)) text += fmt::format(" ({})", request.reduction);
  if (plan.kind != RW_OP_BARRIER) text += " of " + request.type;
  return fmt::format("{} on {} of {}{}", text, counted(plan.ranks, "rank"),
                     printable(subject.backend),
                     subject.standin ? ", over the stand-in, which says nothing of a GPU" : "");
}

}  // namespace

int run(const conform::Subject& subject, int ranks, const Request& request, bool as_json) {
  const Plan plan = make_plan(request, ranks);
  if (lower_case(subject.backend) == "sim") {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "the simulator does not model time; give --backend a real one, from `rankwise info`");
  }
  conform::check_can_start(subject);
  const ResultsFile results;
  const int status = conform::launch(
      subject, ranks,
      {std::filesystem::read_symlink("/proc/self/exe"), "bench-rank", results.path(),
       request.operation, request.type, request.reduction, request.sizes, request.time});

  const std::vector<Row> rows = results.read();
  if (as_json) {
    print_json(plan, rows);
  } else if (!rows.empty()) {
    fmt::print("{}\n", title(subject, plan, request));
    print_table(plan, rows);
  }
  std::fflush(stdout);
  if (status != 0) return status;
  if (rows.size() != plan.counts.size()) {
    fail(RW_ERROR_SETUP, "rank 0 could not write {}; set TMPDIR to a folder with room",
         printable(results.path()));
  }
  if (std::ranges::all_of(rows, [](const Row& row) { return row.wrong == 0; })) return 0;
  fmt::print(stderr, "rankwise: {} gave WRONG results; `rankwise conform` will show which\n",
             printable(subject.backend));
  return 1;
}

}  // namespace rw::bench
