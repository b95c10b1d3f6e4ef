#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "platform/descriptor.hpp"

namespace rw {

/// Zeroed memory that grows in place. It may be a file's, so that it outlasts the process however
/// that ends. A forked child must not touch one that is.
class LastingMemory {
 public:
  /// Reserves addresses for `most_bytes`, and has no bytes yet.
  explicit LastingMemory(std::size_t most_bytes);
  ~LastingMemory();
  LastingMemory(const LastingMemory&) = delete;
  LastingMemory& operator=(const LastingMemory&) = delete;

  /// Before it has grown: takes an empty file, and locks it for as long as this process has it.
  /// False if the file system has no locks.
  bool keep_in(Descriptor file);

  /// False past its reservation. If its file cannot grow, the new bytes are ordinary memory, as
  /// all later ones will be, and `file_error` says why.
  bool grow_to(std::size_t bytes);

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool has_file() const { return static_cast<bool>(file_); }
  [[nodiscard]] int file_error() const { return file_error_; }

  /// Blocks until the disk has it. Gives an errno, or 0.
  [[nodiscard]] int flush() const;

  /// Visits those that have a file. This and the next may be called from a signal handler.
  static void for_each_kept(void (*visit)(void* data));

  /// After a bus error at `address`: if that is in a file that has been lost, as when it was cut
  /// short or its server has dropped it, gives zeroed memory in its place.
  static bool replace_lost(const void* address);

 private:
  char* data_ = nullptr;
  std::size_t most_bytes_;
  std::atomic<std::size_t> size_ = 0;
  std::atomic<int> file_error_ = 0;
  Descriptor file_;
};

/// Whether a `LastingMemory` of any process has this file.
bool is_kept_by_a_process(const Descriptor& file);

}  // namespace rw
