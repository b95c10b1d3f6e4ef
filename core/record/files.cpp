#include "record/files.hpp"

#include <sys/mman.h>

#include <filesystem>
#include <map>

#include "platform/lasting_memory.hpp"
#include "record/assemble.hpp"
#include "record/record_file.hpp"
#include "support/failure.hpp"

namespace rw::record {
namespace {

struct Listed {
  std::string path;
  History identity;
};

std::string about(const std::string& path, std::string_view problem) {
  return fmt::format("{} {}", printable(std::filesystem::path(path).filename().string()), problem);
}

std::vector<std::string> record_paths(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().native().ends_with(file_suffix)) paths.push_back(entry->path());
  }
  if (error) {
    fail(RW_ERROR_INVALID_ARGUMENT, "the folder {} cannot be read: {}", printable(folder),
         error.message());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

// The latest to start comes first, within a job and among them.
std::vector<std::vector<Listed>> list_jobs(const std::string& path, Folder& folder) {
  std::map<std::uint64_t, std::vector<Listed>> by_id;
  for (std::string& file : record_paths(path)) {
    std::string problem;
    if (std::optional<History> identity = read_identity(file, problem)) {
      by_id[identity->job].push_back({std::move(file), std::move(*identity)});
    } else {
      folder.problems.push_back(about(file, problem));
    }
  }
  const auto is_later = [](const Listed& a, const Listed& b) {
    return a.identity.started_ns > b.identity.started_ns;
  };
  std::vector<std::vector<Listed>> jobs;
  for (auto& [id, files] : by_id) {
    std::stable_sort(files.begin(), files.end(), is_later);
    jobs.push_back(std::move(files));
  }
  std::stable_sort(jobs.begin(), jobs.end(),
                   [&](const auto& a, const auto& b) { return is_later(a.front(), b.front()); });
  return jobs;
}

int commonest_size(const std::vector<Listed>& files) {
  std::map<int, int> votes;
  for (const Listed& file : files) ++votes[file.identity.job_size];
  const auto has_fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
  return std::max_element(votes.begin(), votes.end(), has_fewer)->first;
}

RecordedJob read_job(const std::vector<Listed>& files, std::vector<std::string>& problems) {
  RecordedJob job{files.front().identity.job, commonest_size(files), {}, {}};
  std::map<int, History> by_rank;
  for (const Listed& file : files) {
    if (by_rank.contains(file.identity.rank)) {
      problems.push_back(
          about(file.path,
                fmt::format("is a second record of rank {}, and is left out", file.identity.rank)));
      continue;
    }
    Reading reading = read_record_file(file.path);
    if (reading.history && reading.history->job_size != job.size) {
      reading = {std::nullopt,
                 fmt::format("says that the job has {} ranks, not {}, and is left out",
                             reading.history->job_size, job.size)};
    } else if (reading.history && reading.history->damaged) {
      reading.problem += "; what is sound in it is used";
    }
    if (!reading.problem.empty()) problems.push_back(about(file.path, reading.problem));
    if (reading.history) by_rank.emplace(reading.history->rank, std::move(*reading.history));
  }
  for (int rank = 0; rank < job.size; ++rank) {
    if (!by_rank.contains(rank)) job.missing.push_back(rank);
  }
  for (auto& [rank, history] : by_rank) job.ranks.push_back(std::move(history));
  if (!job.missing.empty()) {
    problems.push_back(fmt::format(
        "there is no usable record of {} of {}; gather the records of all hosts in one folder",
        describe_ranks(job.missing), job.size));
  }
  return job;
}

// The copy that `read` makes is of no one moment, and a mapping shows words whole.
Reading read_running(const RecordFile& file) {
  const std::size_t bytes = file.bytes();
  void* mapped = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.descriptor().get(), 0);
  if (mapped == MAP_FAILED) return {std::nullopt, "cannot be read: " + error_text()};
  const auto unmap = [bytes](void* start) { munmap(start, bytes); };
  const std::unique_ptr<void, decltype(unmap)> mapping(mapped, unmap);
  return assemble({static_cast<const Word*>(mapped), bytes / 8}, Writer::running);
}

}  // namespace

Reading read_record(std::string_view bytes) {
  std::vector<Word> words(bytes.size() / 8);
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), 8 * words.size());
  return assemble(words, Writer::gone);
}

Reading read_record_file(const std::string& path) {
  const RecordFile file(path);
  if (!file.problem().empty()) return {std::nullopt, file.problem()};
  if (file.bytes() > 0 && is_kept_by_a_process(file.descriptor())) return read_running(file);
  std::string problem;
  if (!read_identity(file, problem)) return {std::nullopt, problem};
  const std::vector<Word> words = file.read(file.bytes() / 8, problem);
  return problem.empty() ? assemble(words, Writer::gone) : Reading{std::nullopt, problem};
}

Folder read_folder(const std::string& path, std::optional<std::uint64_t> job) {
  Folder folder;
  const std::vector<std::vector<Listed>> jobs = list_jobs(path, folder);
  for (const std::vector<Listed>& files : jobs) folder.jobs.push_back(files.front().identity.job);
  const auto chosen =
      job ? std::find(folder.jobs.begin(), folder.jobs.end(), *job) : folder.jobs.begin();
  if (chosen == folder.jobs.end()) {
    if (job) folder.problems.push_back(fmt::format("there is no record of job {:016x}", *job));
    return folder;
  }
  if (!job && jobs.size() > 1) {
    folder.problems.push_back(
        fmt::format("the folder has the records of {} jobs; this is {:016x}, which started last",
                    jobs.size(), *chosen));
  }
  RecordedJob read =
      read_job(jobs[static_cast<std::size_t>(chosen - folder.jobs.begin())], folder.problems);
  if (!read.ranks.empty()) folder.job = std::move(read);
  return folder;
}

}  // namespace rw::record
