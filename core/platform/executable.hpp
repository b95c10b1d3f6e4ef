#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace rw {

/// A program's file, read without running it.
class Executable {
 public:
  /// Nothing unless `path` is a program in this machine's format.
  static std::optional<Executable> open(const std::string& path);

  /// The shared libraries that it names itself, such as "libc.so.6".
  [[nodiscard]] const std::vector<std::string>& libraries() const { return libraries_; }
  [[nodiscard]] bool has_section(const std::string& name) const { return sections_.contains(name); }
  /// Among its constants.
  [[nodiscard]] bool has_text(std::string_view text) const;

 private:
  struct Section {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  /// Empty if it is not all there.
  [[nodiscard]] std::string read(Section section) const;
  [[nodiscard]] std::string read(const std::string& name) const;

  mutable std::ifstream file_;
  std::uint64_t size_ = 0;
  std::map<std::string, Section> sections_;
  std::vector<std::string> libraries_;
};

}  // namespace rw
