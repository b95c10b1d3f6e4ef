// One file in a folder of records: its name, opening it and its first words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/descriptor.hpp"
#include "record/format.hpp"
#include "record/history.hpp"

namespace rw::record {

/// A file that is open for reading, unless it has a problem.
class RecordFile {
 public:
  explicit RecordFile(const std::string& path);

  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] const Descriptor& descriptor() const { return descriptor_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// Its first `count` words, or as many as it has.
  std::vector<Word> read(Word count, std::string& problem) const;

 private:
  Descriptor descriptor_;
  std::size_t bytes_ = 0;
  std::string problem_;
};

/// A history up to its members, from the header alone.
std::optional<History> read_identity(const RecordFile& file, std::string& problem);
inline std::optional<History> read_identity(const std::string& path, std::string& problem) {
  return read_identity(RecordFile(path), problem);
}

/// Creates `folder` and those above it, for this user alone. Throws a `Failure` if it cannot.
void make_private_folder(const std::string& folder);

/// The rank's usual path if `attempt` is 1, and further ones for when that is taken.
std::string record_path(const std::string& folder, const History& identity, int attempt);

/// A new file for this user alone, or none, with errno set.
Descriptor create_private_file(const std::string& path);

}  // namespace rw::record
