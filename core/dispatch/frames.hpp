#pragma once

#include <utility>

#include "support/recycling.hpp"

namespace rw {

/// Keeps the coroutine frames of one transport for its next calls. A call may begin on one thread
/// and end on another, which would drain the first's recycler for good.
class FramePool {
 public:
  /// While it lives, the thread's frames come from `pool` and go to it.
  class Use {
   public:
    explicit Use(FramePool& pool) : outer_(std::exchange(current_, &pool)) {}
    ~Use() { current_ = outer_; }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    FramePool* outer_;
  };

  FramePool() = default;
  ~FramePool() {
    while (first_ != nullptr) {
      Spare* spare = std::exchange(first_, first_->next);
      Recycler::free(spare, spare->bytes);
    }
  }
  FramePool(const FramePool&) = delete;
  FramePool& operator=(const FramePool&) = delete;

  /// A base for a coroutine's promise.
  struct Promise {
    // NOLINTNEXTLINE(misc-new-delete-overloads): it overlooks the sized form
    static void* operator new(std::size_t bytes) {
      void* spare = current_ != nullptr ? current_->take(bytes) : nullptr;
      return spare != nullptr ? spare : Recycler::allocate(bytes);
    }
    static void operator delete(void* frame, std::size_t bytes) {
      if (current_ == nullptr || !current_->keep(frame, bytes)) Recycler::free(frame, bytes);
    }
  };

 private:
  struct Spare {
    Spare* next;
    std::size_t bytes;
  };

  void* take(std::size_t bytes) {
    for (Spare** link = &first_; *link != nullptr; link = &(*link)->next) {
      if ((*link)->bytes != bytes) continue;
      ++room_;
      return std::exchange(*link, (*link)->next);
    }
    return nullptr;
  }

  bool keep(void* frame, std::size_t bytes) {
    if (room_ == 0) return false;
    --room_;
    first_ = new (frame) Spare{first_, bytes};
    return true;
  }

#ifdef __SANITIZE_ADDRESS__
  int room_ = 0;
#else
  int room_ = 64;
#endif
  Spare* first_ = nullptr;
  static inline constinit thread_local FramePool* current_ = nullptr;
};

}  // namespace rw
