#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rankwise/finding.hpp"
#include "support/text.hpp"
#include "support/vocabulary.hpp"

namespace rw {

using rankwise::Finding;
using rankwise::FindingKind;
using rankwise::Severity;

struct ElementType {
  rw_dtype dtype = 0;
  std::uint64_t size = 0;
  const char* name = nullptr;  // of an opaque type

  bool operator==(const ElementType& other) const {
    return dtype == other.dtype && size == other.size &&
           (name == other.name || or_empty(name) == or_empty(other.name));
  }
};

inline ElementType type_of(const rw_buffer& buffer) {
  return {buffer.dtype, buffer.element_size,
          buffer.dtype == RW_OPAQUE ? buffer.type_name : nullptr};
}

std::string describe(const ElementType& type);

/// A descriptor without its pointers: all that matching needs, in a form that can be kept and sent.
struct Call {
  rw_op_kind kind = 0;
  std::int32_t peer = 0;
  rw_reduce_op reduce = 0;
  std::uint32_t tag = 0;
  bool bookkeeping = false;
  const char* user_name = nullptr;  // of the call that this is a part of
  const char* via = nullptr;        // the library that made it for the user
  std::uint64_t number = 0;         // as a user counts the group's collectives, from 1
  ElementType type;
  std::uint64_t count = 0;          // of the rank's own part, or of all of an all_to_all's input
  std::vector<std::int64_t> shape;  // of the same buffer
  std::vector<std::uint64_t> input_counts;
  std::vector<std::uint64_t> output_counts;
  std::vector<std::int64_t> members;
  std::string label;
  rw_site site{};

  Call() = default;
  /// `op` has been validated.
  explicit Call(const rw_op& op);

  [[nodiscard]] const char* name() const {
    return user_name != nullptr ? user_name : op_name(kind);
  }

  /// The extents that ranks must agree on; empty for a flat buffer, which agrees with any.
  [[nodiscard]] std::span<const std::int64_t> compared_shape() const;
};

/// The arguments in words, such as "24 x float32 (6, 4), root 0".
std::string describe_arguments(const Call& call);

/// Numbers one rank's collectives on one group. A helper's bookkeeping shares the helper's number.
class CollectiveCounter {
 public:
  void number(Call& call) {
    call.number = counted_ + 1;
    if (!call.bookkeeping) ++counted_;
  }

 private:
  std::uint64_t counted_ = 0;
};

template <class Archive>
void fields(Archive& archive, Call& call) {
  archive(call.kind, call.peer, call.reduce, call.tag, call.bookkeeping, call.user_name, call.via,
          call.number, call.type.dtype, call.type.size, call.type.name, call.count, call.shape,
          call.input_counts, call.output_counts, call.members, call.label, call.site);
}

}  // namespace rw
