#pragma once

#include <cstddef>
#include <cstdint>

namespace rw::sim {

/// A fiber's stack, all zeros at first, above a guard. A thread keeps a few for its next run.
class Stack {
 public:
  /// `count` is how many the run needs. Throws a `Failure` if there is no room.
  Stack(std::size_t bytes, std::size_t count);
  ~Stack();
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  /// Throws a `Failure` if the system cannot map this many.
  static void require_room_for(std::size_t count);

  [[nodiscard]] std::byte* guard() const { return mapping_.begin; }
  [[nodiscard]] std::byte* bottom() const { return mapping_.begin + mapping_.guard_bytes; }
  [[nodiscard]] std::byte* top() const { return mapping_.begin + mapping_.bytes; }

  /// Makes the top of the guard usable, if `address` is there. Safe in a signal handler.
  bool open_reserve(std::uintptr_t address);

  /// Its frames will never unwind.
  void abandon() { is_abandoned_ = true; }

 private:
  struct Mapping {
    std::byte* begin = nullptr;
    std::size_t bytes = 0;
    std::size_t guard_bytes = 0;
  };
  struct Spares;

  Mapping mapping_;
  bool has_reserve_ = true;
  bool is_abandoned_ = false;
};

}  // namespace rw::sim
