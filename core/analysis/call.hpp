#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rankwise/finding.hpp"
#include "support/small_vector.hpp"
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

/// The parts of a call whose lengths vary. Most calls have none.
struct CallLists {
  SmallVector<std::int64_t, 4> shape;
  SmallVector<std::uint64_t> input_counts;
  SmallVector<std::uint64_t> output_counts;
  SmallVector<std::int64_t> members;
  SmallVector<char, 24> label;

  bool operator==(const CallLists& other) const;
};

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
  std::uint64_t count = 0;  // of the rank's own part, or of all of an all_to_all's input
  rw_site site{};
  std::shared_ptr<const CallLists> lists;  // null if all are empty

  Call() = default;
  /// `op` has been validated.
  explicit Call(const rw_op& op) : Call(op, own_part(op)) {}

  [[nodiscard]] const char* name() const {
    return user_name != nullptr ? user_name : op_name(kind);
  }

  /// Of the buffer that `count` is of.
  [[nodiscard]] std::span<const std::int64_t> shape() const { return view(&CallLists::shape); }
  [[nodiscard]] std::span<const std::uint64_t> input_counts() const {
    return view(&CallLists::input_counts);
  }
  [[nodiscard]] std::span<const std::uint64_t> output_counts() const {
    return view(&CallLists::output_counts);
  }
  [[nodiscard]] std::span<const std::int64_t> members() const { return view(&CallLists::members); }
  [[nodiscard]] std::string_view label() const {
    const auto text = view(&CallLists::label);
    return {text.data(), text.size()};
  }

  /// The extents that ranks must agree on; empty for a flat buffer, which agrees with any.
  [[nodiscard]] std::span<const std::int64_t> compared_shape() const;

  /// Whether `other` is this very call, made at the same line. Calls that are not may still match.
  [[nodiscard]] bool is_repeated_by(const Call& other) const {
    return kind == other.kind && peer == other.peer && reduce == other.reduce && tag == other.tag &&
           bookkeeping == other.bookkeeping && user_name == other.user_name &&
           type.dtype == other.type.dtype && type.size == other.type.size &&
           type.name == other.type.name && count == other.count && site.file == other.site.file &&
           site.line == other.site.line &&
           (lists == other.lists || (lists && other.lists && *lists == *other.lists));
  }

  /// The buffer that `count`, `type` and `shape` are of.
  static const rw_buffer& own_part(const rw_op& op) {
    const bool is_output = op.kind == RW_OP_RECV || op.kind == RW_OP_BROADCAST || scatters(op.kind);
    return is_output ? op.output : op.input;
  }

 private:
  Call(const rw_op& op, const rw_buffer& part)
      : kind(op.kind),
        peer(op.peer),
        reduce(op.reduce),
        tag(op.tag),
        bookkeeping((op.flags & RW_OP_FLAG_BOOKKEEPING) != 0),
        user_name(op.name),
        via(op.via),
        type(type_of(part)),
        count(part.count),
        site(op.site) {
    if (part.ndim > 0 || is_uneven(kind) || op.index_count > 0 || op.label != nullptr) {
      keep_lists(op, part);
    }
  }

  void keep_lists(const rw_op& op, const rw_buffer& part);

  template <class T, std::size_t Inline>
  [[nodiscard]] std::span<const T> view(SmallVector<T, Inline> CallLists::*list) const {
    return lists ? std::span<const T>((*lists).*list) : std::span<const T>();
  }
};

/// The arguments in words, such as "24 x float32 (6, 4), root 0".
std::string describe_arguments(const Call& call);

/// Numbers one rank's collectives on one group. A helper's bookkeeping shares the helper's number.
class CollectiveCounter {
 public:
  CollectiveCounter() = default;
  explicit CollectiveCounter(std::uint64_t counted) : counted_(counted) {}

  void number(Call& call) {
    call.number = counted_ + 1;
    if (!call.bookkeeping) ++counted_;
  }

 private:
  std::uint64_t counted_ = 0;
};

template <class Archive>
void fields(Archive& archive, CallLists& lists) {
  archive(lists.shape, lists.input_counts, lists.output_counts, lists.members, lists.label);
}

template <class Archive>
void fields(Archive& archive, Call& call) {
  archive(call.kind, call.peer, call.reduce, call.tag, call.bookkeeping, call.user_name, call.via,
          call.number, call.type.dtype, call.type.size, call.type.name, call.count, call.site,
          call.lists);
}

}  // namespace rw
