#include "analysis/call.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rw {
namespace {

template <class T>
std::string listed(std::span<const T> values) {
  constexpr std::size_t most = 8;
  const auto shown = values.first(std::min(values.size(), most));
  return fmt::format("{}{}", fmt::join(shown, ", "), values.size() > most ? ", ..." : "");
}

}  // namespace

std::string describe(const ElementType& type) {
  if (type.dtype != RW_OPAQUE) return std::string(or_empty(dtype_name(type.dtype)));
  return fmt::format("{} ({})", type.name != nullptr ? type.name : "opaque",
                     counted(type.size, "byte"));
}

bool CallLists::operator==(const CallLists& other) const {
  using std::ranges::equal;
  return equal(shape, other.shape) && equal(input_counts, other.input_counts) &&
         equal(output_counts, other.output_counts) && equal(members, other.members) &&
         equal(label, other.label);
}

void Call::keep_lists(const rw_op& op, const rw_buffer& part) {
  auto kept = std::allocate_shared<CallLists>(RecyclingAllocator<CallLists>());
  const auto keep = [](auto& list, const auto* first, std::uint64_t length) {
    if (first != nullptr) list.append(first, first + length);
  };
  keep(kept->shape, part.shape, part.ndim);
  keep(kept->input_counts, op.input_counts, op.part_count);
  keep(kept->output_counts, op.output_counts, op.part_count);
  keep(kept->members, op.indices, op.index_count);
  keep(kept->label, op.label, or_empty(op.label).size());
  lists = std::move(kept);
}

std::span<const std::int64_t> Call::compared_shape() const {
  if (shape().size() < 2) return {};
  return shape().subspan(is_uneven(kind) ? 1 : 0);
}

std::string describe_arguments(const Call& call) {
  std::vector<std::string> parts;
  if (!call.bookkeeping && call.kind != RW_OP_BARRIER) {
    parts.push_back(fmt::format("{} x {}", call.count, describe(call.type)));
    if (call.shape().size() > 1) parts.back() += fmt::format(" ({})", listed(call.shape()));
  }
  if (!call.bookkeeping && call.user_name == nullptr) {
    if (!call.input_counts().empty())
      parts.push_back("sends [" + listed(call.input_counts()) + "]");
    if (!call.output_counts().empty())
      parts.push_back("expects [" + listed(call.output_counts()) + "]");
  }
  if (!call.members().empty()) parts.push_back("members [" + listed(call.members()) + "]");
  if (reduces(call.kind)) parts.emplace_back(or_empty(reduce_op_name(call.reduce)));
  if (is_rooted(call.kind)) parts.push_back(fmt::format("root {}", call.peer));
  if (call.tag != 0) parts.push_back(fmt::format("tag {}", call.tag));
  if (!call.label().empty()) parts.push_back(fmt::format("label \"{}\"", call.label()));
  if (call.via != nullptr) parts.push_back(fmt::format("in {}", call.via));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace rw
