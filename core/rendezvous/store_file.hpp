#pragma once

#include <unistd.h>

#include <chrono>
#include <string>
#include <string_view>

#include "platform/descriptor.hpp"

namespace rw {

/// The file of a file store, which live processes share and append to. It is never opened if it is
/// somebody's other file, or was left by processes that have all ended. Not thread-safe.
class StoreFile {
 public:
  /// Keeps the other processes out while it lives.
  class Lock {
   public:
    explicit Lock(StoreFile& file);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    StoreFile& file_;
  };

  /// Whether all that was ever appended is as the store wrote it.
  using IsIntact = bool (*)(std::string_view log);

  /// `patience` bounds each wait for the lock.
  StoreFile(std::string path, std::chrono::nanoseconds patience, IsIntact is_intact);
  /// Removes the file if no other process has it open, unless it is corrupt.
  ~StoreFile();
  StoreFile(const StoreFile&) = delete;
  StoreFile& operator=(const StoreFile&) = delete;

  /// What the others have appended since the last call.
  std::string read_news(const Lock& held);
  /// The caller has read the news under the same lock.
  void append(std::string_view bytes, const Lock& held);

  [[noreturn]] void fail_as_corrupt();

 private:
  bool create();
  bool open_existing();
  [[nodiscard]] bool is_still_at_path() const;
  [[nodiscard]] bool holds_only_the_store() const;
  [[nodiscard]] bool has_other_users() const;
  [[noreturn]] void fail_to(std::string_view action) const;

  std::string path_;
  std::chrono::nanoseconds patience_;
  IsIntact is_intact_;
  pid_t owner_ = getpid();
  Descriptor file_;
  off_t read_to_;
  bool corrupt_ = false;
};

}  // namespace rw
