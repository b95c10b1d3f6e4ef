// Which files are dumps, of which ranks and of which job. A dump says none of that itself.
#include "replay/torch/files.hpp"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <map>
#include <set>
#include <thread>

#include "launch/layout.hpp"
#include "platform/descriptor.hpp"
#include "replay/torch/document.hpp"
#include "replay/torch/job.hpp"

namespace rw::replay::torch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_readers = 8;
constexpr std::size_t most_files_named = 16;
constexpr std::int64_t clock_slack_ns = 2'000'000'000;
constexpr std::string_view digits = "0123456789";

struct File {
  fs::path path;
  int rank = 0;
  std::string family{};  // its name without the rank
  bool is_meant_as_dump = false;
  std::optional<Dump> dump{};
  std::string problem{};
};

// The number that follows "rank", or else the last one.
std::optional<File> name_apart(const fs::path& path) {
  const std::string name = path.filename();
  const std::size_t word = lower_case(name).rfind("rank");
  std::size_t begin = word == std::string::npos ? word : name.find_first_not_of("_-.= ", word + 4);
  if (begin == std::string::npos || digits.find(name[begin]) == std::string::npos) {
    const std::size_t last = name.find_last_of(digits);
    if (last == std::string::npos) return std::nullopt;
    begin = name.find_last_not_of(digits, last) + 1;
  }
  const std::size_t end = std::min(name.find_first_not_of(digits, begin), name.size());
  const auto rank = parse_integer(name.substr(begin, end - begin));
  if (!rank || *rank >= most_ranks) return std::nullopt;
  return File{path, static_cast<int>(*rank), name.substr(0, begin) + '/' + name.substr(end)};
}

// The start comes first, since a checkpoint or a log may lie in the same folder.
void read(File& file, std::string& bytes) {
  std::ifstream stream(file.path, std::ios::binary | std::ios::ate);
  if (!stream) reject("cannot be read: {}", error_text());
  const auto size = static_cast<std::size_t>(std::max<std::streamoff>(stream.tellg(), 0));
  const auto read_start = [&](std::size_t count) {
    bytes.resize(count);
    stream.seekg(0).read(bytes.data(), static_cast<std::streamsize>(count));
    bytes.resize(static_cast<std::size_t>(stream.gcount()));
  };
  read_start(std::min<std::size_t>(size, 4096));
  if (may_be_dump(bytes)) {
    file.is_meant_as_dump = true;
    if (size > most_file_bytes) {
      reject("has {} bytes, and the limit is {} MiB", size, most_file_bytes >> 20);
    }
    read_start(size);
  }
  file.dump = read_dump(bytes);
}

void read_all(std::vector<File>& files) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    std::string bytes;
    for (std::size_t i = next++; i < files.size(); i = next++) {
      try {
        read(files[i], bytes);
      } catch (const Failure& failure) {
        files[i].problem = failure.what();
      }
    }
  };
  std::vector<std::future<void>> readers(
      std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, most_readers));
  for (std::future<void>& reader : readers) reader = std::async(std::launch::async, work);
  for (std::future<void>& reader : readers) reader.get();
}

void set_aside(File& file, std::string problem) {
  file.dump.reset();
  file.problem = std::move(problem);
}

// A process has one recorder for NCCL and one for Gloo, and may have been dumped many times.
bool is_of_gpu(const Dump& dump) {
  return std::ranges::any_of(dump.groups,
                             [](const ProcessGroup& group) { return group.backend != "gloo"; });
}

auto merit(const Dump& dump) { return std::tuple(is_of_gpu(dump), dump.last_ns, dump.has_frames); }

void keep_one_a_rank(std::vector<File>& files, std::vector<std::string>& notes) {
  std::map<int, File*> best;
  bool passed_over_calls = false;
  bool passed_over_gloo = false;
  for (File& file : files) {
    if (!file.dump) continue;
    const auto [kept, is_first] = best.try_emplace(file.rank, &file);
    if (is_first) continue;
    File* other = &file;
    if (merit(*other->dump) > merit(*kept->second->dump)) std::swap(other, kept->second);
    if (is_of_gpu(*kept->second->dump) && !is_of_gpu(*other->dump) &&
        !other->dump->entries.empty()) {
      if (!std::exchange(passed_over_gloo, true)) {
        other->problem =
            "is of Gloo and was not read, as the rank has a dump of NCCL; replay Gloo's dumps from "
            "a folder of their own";
      }
    } else if (other->dump->last_ns != kept->second->dump->last_ns &&
               !std::exchange(passed_over_calls, true)) {
      notes.push_back(fmt::format("one dump a rank is read, the latest: {}, and not {}",
                                  kept->second->path.filename().string(),
                                  other->path.filename().string()));
    }
    other->dump.reset();
  }
}

// A job overwrites the dumps of the one before, but for the ranks that fail to write theirs.
bool is_of_earlier_job(const Dump& dump, const Dump& latest) {
  if (dump.last_ns == 0 || latest.first_ns == 0) return false;
  const std::int64_t gap = latest.first_ns - dump.last_ns;
  // Several calls cannot all be over before a peer has made its very first.
  const bool ran_without_it =
      latest.is_whole && dump.entries.size() >= 3 &&
      std::ranges::all_of(dump.entries,
                          [&](const Entry& entry) { return entry.completed || entry.retired; }) &&
      std::ranges::any_of(dump.groups, &ProcessGroup::is_default);
  return gap > clock_slack_ns + (ran_without_it ? 0 : dump.timeout_ns);
}

void set_other_jobs_aside(std::vector<File>& files) {
  const File* latest = nullptr;
  for (const File& file : files) {
    if (file.dump && (latest == nullptr || file.dump->last_ns > latest->dump->last_ns)) {
      latest = &file;
    }
  }
  if (latest == nullptr) return;
  const std::string name = latest->path.filename();
  const int size = latest->dump->job_size;
  for (File& file : files) {
    if (!file.dump) continue;
    const Dump& dump = *file.dump;
    if (size > 0 && dump.job_size > 0 && dump.job_size != size) {
      set_aside(file, fmt::format("is from another job, of {} ranks where {} has {}", dump.job_size,
                                  name, size));
    } else if (&file != latest && is_of_earlier_job(dump, *latest->dump)) {
      set_aside(file, fmt::format("is from another job: its last call is {} s older than the first "
                                  "in {}",
                                  (latest->dump->first_ns - dump.last_ns) / 1'000'000'000, name));
    }
  }
}

// No two ranks make their first and last calls in the same nanoseconds, on the same thread.
void set_copies_aside(std::vector<File>& files) {
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, const File*> originals;
  for (File& file : files) {
    if (!file.dump || file.dump->thread.empty()) continue;
    const auto [original, is_new] =
        originals.try_emplace({file.dump->thread, file.dump->first_ns, file.dump->last_ns}, &file);
    if (!is_new)
      set_aside(file, "holds the same dump as " + original->second->path.filename().string());
  }
}

void set_misnamed_aside(std::vector<File>& files) {
  for (File& file : files) {
    if (!file.dump || may_be_of_rank(*file.dump, file.rank)) continue;
    set_aside(file, fmt::format("is named for rank {}, which is not in its groups", file.rank));
  }
}

}  // namespace

std::optional<Recording> read_dumps(std::span<const fs::path> paths) {
  std::vector<File> files;
  for (const fs::path& path : paths) {
    if (std::optional<File> file = name_apart(path)) files.push_back(std::move(*file));
  }
  read_all(files);
  // Other files count only if they are named like dumps.
  const bool has_dump = std::ranges::any_of(files, [](const File& file) { return !!file.dump; });
  std::set<std::string> families;
  for (const File& file : files) {
    if (has_dump ? file.dump.has_value() : file.is_meant_as_dump) families.insert(file.family);
  }
  std::erase_if(files, [&](const File& file) { return !families.contains(file.family); });
  if (files.empty()) return std::nullopt;

  std::vector<std::string> notes;
  set_misnamed_aside(files);
  int size = 0;
  for (const File& file : files) size = std::max(size, file.rank + 1);
  keep_one_a_rank(files, notes);
  set_copies_aside(files);
  set_other_jobs_aside(files);
  std::map<int, Dump> dumps;
  std::vector<std::string> problems;
  std::size_t unnamed = 0;
  for (File& file : files) {
    if (file.dump) dumps.emplace(file.rank, std::move(*file.dump));
    if (file.problem.empty()) continue;
    if (problems.size() == most_files_named) {
      ++unnamed;
    } else {
      problems.push_back(file.path.filename().string() + " " + file.problem);
    }
  }
  if (unnamed > 0) problems.push_back(counted(unnamed, "more file") + " cannot be used");
  Recording recording = from_dumps(std::move(dumps), size);
  for (const File& file : files) recording.files.push_back(file.path);
  recording.problems.insert(recording.problems.begin(), problems.begin(), problems.end());
  recording.notes.insert(recording.notes.begin(), notes.begin(), notes.end());
  return recording;
}

}  // namespace rw::replay::torch
