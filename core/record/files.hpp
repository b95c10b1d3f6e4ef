// Record files, one a rank. docs/records.md has their format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/history.hpp"

namespace rw::record {

inline constexpr std::string_view file_suffix = ".rwrec";

/// One file's worth. A history that comes with a problem is `damaged`.
struct Reading {
  std::optional<History> history;
  std::string problem;  // such as "is truncated: it has 512 of 4096 bytes"; empty if there is none
};

/// Neither throws for bad contents, nor does the second for a file that cannot be read.
Reading read_record(std::string_view bytes);
Reading read_record_file(const std::string& path);

struct RecordedJob {
  std::uint64_t id = 0;
  int size = 0;
  std::vector<History> ranks;  // ascending, each once
  std::vector<int> missing;    // the ranks that have no usable record
};

struct Folder {
  std::optional<RecordedJob> job;  // nothing if no record is usable
  /// The ids of all jobs that have records there, the latest to start first.
  std::vector<std::uint64_t> jobs;
  /// Printable sentences that name a file or ranks and say why: damage, missing ranks, other jobs.
  std::vector<std::string> problems;
};

/// Reads the files named *.rwrec of `job`, or else of the job that started last. A running job can
/// be read too. Throws a `Failure` only if the folder cannot be listed.
Folder read_folder(const std::string& path, std::optional<std::uint64_t> job = {});

/// The contents of a file that reads back as `history`, but for the events' indices, which keep
/// only their order. The members' counts are raised to cover the events. Throws a `Failure` if
/// `history` is out of range.
std::string record_bytes(const History& history);

/// Writes that into `folder`, which it creates, under the rank's usual name. Gives the path.
std::string write_record(const std::string& folder, const History& history);

}  // namespace rw::record
