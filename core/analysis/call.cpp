#include "analysis/call.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rw {
namespace {

template <class T>
std::string listed(const std::vector<T>& values) {
  constexpr std::size_t most = 8;
  const auto shown = std::span(values).first(std::min(values.size(), most));
  return fmt::format("{}{}", fmt::join(shown, ", "), values.size() > most ? ", ..." : "");
}

}  // namespace

std::string describe(const ElementType& type) {
  if (type.dtype != RW_OPAQUE) return std::string(or_empty(dtype_name(type.dtype)));
  return fmt::format("{} ({})", type.name != nullptr ? type.name : "opaque",
                     counted(type.size, "byte"));
}

Call::Call(const rw_op& op)
    : kind(op.kind),
      peer(op.peer),
      reduce(op.reduce),
      tag(op.tag),
      bookkeeping((op.flags & RW_OP_FLAG_BOOKKEEPING) != 0),
      user_name(op.name),
      via(op.via),
      site(op.site) {
  const bool output_is_own_part = kind == RW_OP_RECV || kind == RW_OP_BROADCAST || scatters(kind);
  const rw_buffer& part = output_is_own_part ? op.output : op.input;
  type = type_of(part);
  count = part.count;
  if (part.ndim > 0) shape.assign(part.shape, part.shape + part.ndim);
  if (op.input_counts != nullptr) {
    input_counts.assign(op.input_counts, op.input_counts + op.part_count);
  }
  if (op.output_counts != nullptr) {
    output_counts.assign(op.output_counts, op.output_counts + op.part_count);
  }
  if (op.index_count > 0) members.assign(op.indices, op.indices + op.index_count);
  if (op.label != nullptr) label = op.label;
}

std::span<const std::int64_t> Call::compared_shape() const {
  if (shape.size() < 2) return {};
  return std::span(shape).subspan(is_uneven(kind) ? 1 : 0);
}

std::string describe_arguments(const Call& call) {
  std::vector<std::string> parts;
  if (!call.bookkeeping && call.kind != RW_OP_BARRIER) {
    parts.push_back(fmt::format("{} x {}", call.count, describe(call.type)));
    if (call.shape.size() > 1) parts.back() += fmt::format(" ({})", listed(call.shape));
  }
  if (!call.bookkeeping && call.user_name == nullptr) {
    if (!call.input_counts.empty()) parts.push_back("sends [" + listed(call.input_counts) + "]");
    if (!call.output_counts.empty())
      parts.push_back("expects [" + listed(call.output_counts) + "]");
  }
  if (!call.members.empty()) parts.push_back("members [" + listed(call.members) + "]");
  if (reduces(call.kind)) parts.emplace_back(or_empty(reduce_op_name(call.reduce)));
  if (is_rooted(call.kind)) parts.push_back(fmt::format("root {}", call.peer));
  if (call.tag != 0) parts.push_back(fmt::format("tag {}", call.tag));
  if (!call.label.empty()) parts.push_back(fmt::format("label \"{}\"", call.label));
  if (call.via != nullptr) parts.push_back(fmt::format("in {}", call.via));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace rw
