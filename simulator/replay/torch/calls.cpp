#include "replay/torch/calls.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace rw::replay::torch {
namespace {

constexpr std::size_t longest_name = 256;
constexpr std::uint64_t most_elements = std::uint64_t{1} << 56;

// Which of an entry's tensors are the same on every rank.
enum class Compared : std::uint8_t { inputs, outputs, one_part, element_type, nothing };

struct Collective {
  std::string_view recorded;
  const char* name;
  Compared compared;
};

// Forms that make the same call to the backend, and so match each other, have one name.
constexpr std::array<Collective, 20> collectives{{
    {"all_reduce", "all_reduce", Compared::inputs},
    {"allreduce_coalesced", "all_reduce", Compared::inputs},
    {"sparse_all_reduce", "sparse_all_reduce", Compared::inputs},
    {"broadcast", "broadcast", Compared::inputs},
    {"reduce", "reduce", Compared::inputs},
    {"all_gather", "all_gather", Compared::inputs},
    {"_all_gather_base", "all_gather", Compared::inputs},
    {"all_gather_into_tensor_coalesced", "all_gather", Compared::inputs},
    {"_broadcast_oop", "all_gather", Compared::inputs},  // a part of an uneven one
    {"reduce_scatter", "reduce_scatter", Compared::outputs},
    {"_reduce_scatter_base", "reduce_scatter", Compared::outputs},
    {"reduce_scatter_tensor_coalesced", "reduce_scatter", Compared::outputs},
    {"_reduce_oop", "reduce_scatter", Compared::inputs},  // likewise
    {"gather", "gather", Compared::inputs},
    {"scatter", "scatter", Compared::one_part},
    {"all_to_all", "all_to_all", Compared::element_type},
    {"barrier", "barrier", Compared::nothing},
    {"all_reduce_barrier", "barrier", Compared::nothing},
    {"ALLGATHER_coalesced", "all_gather", Compared::nothing},
    {"REDUCE_SCATTER_coalesced", "reduce_scatter", Compared::nothing},
}};

struct TypeName {
  std::string_view recorded;
  rw_dtype dtype;
  std::uint64_t opaque_size = 0;
};

constexpr std::array<TypeName, 18> type_names{{
    {"Float", RW_FLOAT32},
    {"BFloat16", RW_BFLOAT16},
    {"Half", RW_FLOAT16},
    {"Double", RW_FLOAT64},
    {"Long", RW_INT64},
    {"Int", RW_INT32},
    {"Short", RW_INT16},
    {"Char", RW_INT8},
    {"Byte", RW_UINT8},
    {"Bool", RW_BOOL},
    {"UInt16", RW_UINT16},
    {"UInt32", RW_UINT32},
    {"UInt64", RW_UINT64},
    {"Float8_e4m3fn", RW_FLOAT8_E4M3},
    {"Float8_e5m2", RW_FLOAT8_E5M2},
    {"ComplexHalf", RW_OPAQUE, 4},
    {"ComplexFloat", RW_OPAQUE, 8},
    {"ComplexDouble", RW_OPAQUE, 16},
}};

// A name that was garbled would pass for a mismatch.
const char* unlisted_name(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_');
  };
  const char* name = lasting_name(text);
  if (!std::ranges::all_of(text, is_plain)) {
    reject("is corrupt: \"{}\" is no name of an operation or a type", printable(text));
  }
  return name;
}

ElementType type_named(std::string_view recorded) {
  const auto* known = std::ranges::find(type_names, recorded, &TypeName::recorded);
  if (known != type_names.end() && known->dtype != RW_OPAQUE) {
    return {known->dtype, dtype_size(known->dtype)};
  }
  // The rest are packed and 8-bit types.
  return {RW_OPAQUE, known != type_names.end() ? known->opaque_size : 1,
          unlisted_name(recorded.empty() ? "unrecorded" : recorded)};
}

std::uint64_t elements_in(const Value& sizes) {
  if (sizes.kind != Value::Kind::list || sizes.items().size() > RW_MAX_DIMS) {
    reject("is corrupt: a tensor's sizes are not a list of up to {} numbers", int{RW_MAX_DIMS});
  }
  std::uint64_t count = 1;
  for (const Value& size : sizes.items()) {
    if (size.kind != Value::Kind::integer || size.number < 0 ||
        __builtin_mul_overflow(count, static_cast<std::uint64_t>(size.number), &count) ||
        count > most_elements) {
      reject("is corrupt: a tensor has an impossible size");
    }
  }
  return count;
}

struct Tensors {
  std::span<const Value> sizes;
  std::span<const Value> types;

  [[nodiscard]] ElementType type() const {
    return type_named(types.empty() ? "" : types.front().text());
  }
};

Tensors inputs_of(const Value& entry) {
  return {entry["input_sizes"].items(), entry["input_dtypes"].items()};
}

Tensors outputs_of(const Value& entry) {
  return {entry["output_sizes"].items(), entry["output_dtypes"].items()};
}

// Gloo has a scatter's parts in the inputs, stacked. NCCL has them on either side, by version, and
// gives the other ranks a placeholder there.
Tensors one_part_of(const Value& entry) {
  const Tensors inputs = inputs_of(entry);
  const Tensors outputs = outputs_of(entry);
  const bool output_is_it = outputs.sizes.size() == 1 && elements_in(outputs.sizes[0]) > 0;
  return output_is_it || inputs.sizes.size() != 1 ? outputs : inputs;
}

void take_lengths(const Tensors& tensors, Call& call) {
  call.type = tensors.type();
  for (const Value& sizes : tensors.sizes) {
    call.count = std::min(call.count + elements_in(sizes), most_elements);
  }
  if (tensors.sizes.size() != 1 || tensors.sizes[0].items().size() < 2) return;
  auto lists = std::make_shared<CallLists>();
  for (const Value& size : tensors.sizes[0].items()) lists->shape.push_back(size.number);
  call.lists = std::move(lists);
}

Call describe_transfer(std::string_view operation, const Value& entry) {
  Call call;
  call.kind = operation.starts_with("send") ? RW_OP_SEND : RW_OP_RECV;
  const std::size_t arrow = operation.find(call.kind == RW_OP_SEND ? "->" : "<-");
  const auto peer =
      arrow == std::string_view::npos ? std::nullopt : parse_integer(operation.substr(arrow + 2));
  call.peer = peer && *peer >= 0 && *peer <= INT32_MAX ? static_cast<std::int32_t>(*peer) : -1;
  const Tensors inputs = inputs_of(entry);
  take_lengths(inputs.sizes.empty() ? outputs_of(entry) : inputs, call);
  return call;
}

}  // namespace

const char* lasting_name(std::string_view text) {
  if (text.size() > longest_name) {
    reject("has a name of more than {} bytes, which is the limit", longest_name);
  }
  return intern(text);
}

Call describe_call(std::string_view operation, const Value& entry) {
  if (operation.starts_with("send") || operation.starts_with("recv")) {
    return describe_transfer(operation, entry);
  }
  const auto* known = std::ranges::find(collectives, operation, &Collective::recorded);
  const Compared compared = known != collectives.end() ? known->compared : Compared::nothing;
  // A dump has no roots and no reductions, so each goes as a kind that has neither, under its name.
  Call call;
  call.user_name = known != collectives.end() ? known->name : unlisted_name(operation);
  call.kind = RW_OP_BARRIER;
  if (compared == Compared::element_type) call.type = inputs_of(entry).type();
  if (compared == Compared::element_type || compared == Compared::nothing) return call;
  call.kind = RW_OP_ALL_GATHER;
  take_lengths(compared == Compared::inputs    ? inputs_of(entry)
               : compared == Compared::outputs ? outputs_of(entry)
                                               : one_part_of(entry),
               call);
  return call;
}

bool ends_batch(std::string_view operation, const Value& entry) {
  return operation.ends_with("coalesced") && inputs_of(entry).sizes.empty() &&
         outputs_of(entry).sizes.empty();
}

}  // namespace rw::replay::torch
