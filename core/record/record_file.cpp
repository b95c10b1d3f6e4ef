#include "record/record_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "record/files.hpp"
#include "record/view.hpp"
#include "support/failure.hpp"

namespace rw::record {

// Without blocking, which opening a pipe would.
RecordFile::RecordFile(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat facts {};
  if (!descriptor_ || fstat(descriptor_.get(), &facts) != 0) {
    problem_ = "cannot be read: " + error_text();
  } else if (!S_ISREG(facts.st_mode)) {
    problem_ = "is not a regular file";
  } else if (static_cast<Word>(facts.st_size) > limits::file_bytes) {
    problem_ = fmt::format("has {} bytes, past the limit of {}", facts.st_size, limits::file_bytes);
  } else {
    bytes_ = static_cast<std::size_t>(facts.st_size);
  }
}

std::vector<Word> RecordFile::read(Word count, std::string& problem) const {
  std::vector<Word> words(count);
  std::size_t done = 0;
  while (done < 8 * count) {
    const ssize_t got = pread(descriptor_.get(), reinterpret_cast<char*>(words.data()) + done,
                              8 * count - done, static_cast<off_t>(done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) problem = "cannot be read: " + error_text();
    if (got <= 0) break;
    done += static_cast<std::size_t>(got);
  }
  words.resize(done / 8);
  return words;
}

std::optional<History> read_identity(const RecordFile& file, std::string& problem) {
  problem = file.problem();
  if (!problem.empty()) return std::nullopt;
  const std::vector<Word> words = file.read(header::words, problem);
  if (!problem.empty()) return std::nullopt;
  std::optional<Header> header = read_header(words, problem);
  if (!header) return std::nullopt;
  return std::move(header->identity);
}

void make_private_folder(const std::string& folder) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    const std::string part = folder.substr(0, end);
    if (mkdir(part.c_str(), 0700) == 0) continue;
    const int error = errno;
    if (access(part.c_str(), F_OK) == 0) continue;
    fail(RW_ERROR_SETUP, "the folder {} cannot be made: {}", printable(part), error_text(error));
  }
}

std::string record_path(const std::string& folder, const History& identity, int attempt) {
  return fmt::format("{}/job-{:016x}-rank-{}{}{}", folder, identity.job, identity.rank,
                     attempt > 1 ? fmt::format("-{}", attempt) : "", file_suffix);
}

Descriptor create_private_file(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

}  // namespace rw::record
