#pragma once

#include <deque>
#include <unordered_map>

#include "analysis/call.hpp"
#include "support/hash.hpp"

namespace rw::replay {

/// Keeps calls where they are, even when it is moved. A training loop's repeats share one copy.
class CallPool {
 public:
  CallPool() = default;
  CallPool(CallPool&&) noexcept = default;
  CallPool& operator=(CallPool&&) noexcept = default;

  const Call* keep(const Call& call) {
    const Call*& known = by_hash_[hash_of(
        call.kind, call.peer, call.count, call.type.dtype, call.site.line,
        reinterpret_cast<std::uintptr_t>(call.user_name), hash_each(call.shape()))];
    if (known == nullptr || !known->is_repeated_by(call) || known->via != call.via) {
      known = &calls_.emplace_back(call);
    }
    return known;
  }

 private:
  std::deque<Call> calls_;
  std::unordered_map<std::uint64_t, const Call*> by_hash_;
};

}  // namespace rw::replay
