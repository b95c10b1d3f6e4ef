#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "record/files.hpp"
#include "replay/records.hpp"
#include "replay/replay.hpp"
#include "replay/torch/files.hpp"
#include "support/failure.hpp"

namespace rw::replay {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_jobs = 8;

// Sorted, so that the report does not depend on the file system.
std::vector<fs::path> files_in(const std::string& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored)) files.push_back(entry->path());
  }
  if (error) {
    fail(RW_ERROR_INVALID_ARGUMENT, "cannot list {}: {}; give the folder that has the ranks' files",
         printable(folder), error.message());
  }
  std::ranges::sort(files);
  return files;
}

Recording read_records(const std::string& path, std::optional<std::uint64_t> job) {
  record::Folder folder = record::read_folder(path, job);
  if (job && std::ranges::count(folder.jobs, *job) == 0) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "{} has no record of the job {:016x}; leave --job out to see "
         "which jobs it has",
         printable(path), *job);
  }
  Recording recording;
  const bool is_complete = folder.job && folder.job->missing.empty();
  if (folder.job) recording = from_histories(folder.job->size, std::move(folder.job->ranks));
  // Once the user has chosen, other files do not matter. Damage to the job's own is a doubt.
  auto& words = job && is_complete ? recording.notes : recording.problems;
  words.insert(words.end(), folder.problems.begin(), folder.problems.end());
  if (!job && folder.jobs.size() > 1) {
    const std::span latest = std::span(folder.jobs).first(std::min(folder.jobs.size(), most_jobs));
    recording.notes.push_back(
        fmt::format("--job chooses one; the latest first: {:016x}", fmt::join(latest, ", ")));
  }
  return recording;
}

// They may be of another job, or of groups that were not Rankwise's, and may show a fault.
void mention_dumps(const std::vector<fs::path>& others, bool is_job_chosen, Recording& recording) {
  const std::optional<Recording> dumps = torch::read_dumps(others);
  if (!dumps || dumps->traces.empty()) return;
  (is_job_chosen ? recording.notes : recording.problems)
      .push_back(fmt::format(
          "the folder also has dumps of PyTorch's flight recorder, such as {}; replay them from a "
          "folder of their own{}",
          printable(fs::path(dumps->files.front()).filename().string()),
          is_job_chosen ? "" : ", or choose the records alone with --job"));
  recording.files.insert(recording.files.end(), dumps->files.begin(), dumps->files.end());
}

}  // namespace

Recording read_recording(const std::string& folder, std::optional<std::uint64_t> job) {
  const std::vector<fs::path> files = files_in(folder);
  const auto is_record = [](const fs::path& file) {
    return file.extension() == record::file_suffix;
  };
  if (job || std::ranges::any_of(files, is_record)) {
    Recording recording = read_records(folder, job);
    std::vector<fs::path> others;
    std::ranges::partition_copy(files, std::back_inserter(recording.files),
                                std::back_inserter(others), is_record);
    mention_dumps(others, job.has_value(), recording);
    return recording;
  }
  if (std::optional<Recording> recording = torch::read_dumps(files)) return std::move(*recording);
  fail(RW_ERROR_INVALID_ARGUMENT,
       "{} has no records (*{}), and no dumps of PyTorch's flight recorder with a rank in their "
       "names; run the job with RANKWISE_RECORD_DIR set to get some",
       printable(folder), record::file_suffix);
}

}  // namespace rw::replay
