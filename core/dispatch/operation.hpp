#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dispatch/transport.hpp"
#include "support/recycling.hpp"

namespace rw {

class Comm;
class Work;

/// A validated call, with its own copy of everything that its descriptor points to but the data.
class Operation final : public rw_request {
 public:
  /// Throws if `described` is not a valid call on `target`.
  Operation(Comm& target, const rw_op& described);

  void complete(ErrorPtr outcome) override;

  rw_op op;
  std::shared_ptr<Comm> comm;
  Work* work = nullptr;
  ErrorPtr error;

 private:
  void keep_arrays();

  std::vector<std::uint64_t, RecyclingAllocator<std::uint64_t>> storage_;
};

}  // namespace rw
