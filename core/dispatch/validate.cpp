#include "dispatch/validate.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>

#include "analysis/call.hpp"
#include "dispatch/comm.hpp"
#include "kernels/reduce.hpp"

namespace rw {
namespace {

constexpr std::uint64_t address_space_bytes = std::uint64_t{1} << 47;
constexpr std::uint64_t most_bytes = std::numeric_limits<std::ptrdiff_t>::max();

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_as(FindingKind kind, rw_status status,
                                                      fmt::format_string<Args...> format,
                                                      Args... args) {
  Failure failure(status, fmt::format(format, std::move(args)...));
  failure.finding_kind = to_string(kind);
  throw failure;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

// In parts, since GCC copies the whole with a string instruction that is slow to start.
void copy(const rw_op& from, rw_op& to) {
  constexpr std::size_t half = offsetof(rw_op, input_counts);
  to.kind = from.kind;
  to.input = from.input;
  to.output = from.output;
  std::memcpy(reinterpret_cast<char*>(&to) + half, reinterpret_cast<const char*>(&from) + half,
              sizeof to - half);
}

[[gnu::noinline]] void validate_shape(const rw_buffer& buffer, const char* role) {
  if (buffer.shape == nullptr || buffer.ndim > RW_MAX_DIMS) {
    invalid("the {} has {} extents and {}; give up to {} or none", role, buffer.ndim,
            buffer.shape == nullptr ? "a null shape" : "that is too many", int{RW_MAX_DIMS});
  }
  std::uint64_t product = 1;  // of the extents that are not 0, so that rows have a size too
  bool is_empty = false;
  for (const std::int64_t extent : std::span(buffer.shape, buffer.ndim)) {
    if (extent < 0) invalid("the {} has an extent of {}; extents cannot be negative", role, extent);
    is_empty = is_empty || extent == 0;
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(extent, 1), &product) ||
        product > most_bytes) {
      invalid("the shape of the {} overflows 63 bits; check how its extents were computed", role);
    }
  }
  if (is_empty) product = 0;
  if (product != buffer.count) {
    invalid("the {} has {} but its shape holds {}; make them agree", role,
            counted(buffer.count, "element"), product);
  }
}

void validate_place(const Comm& comm, rw_buffer& buffer, const char* role) {
  const Backend& backend = comm.backend();
  if (buffer.memory == RW_MEMORY_UNSTATED && backend.table.locate != nullptr && buffer.count > 0) {
    backend.table.locate(comm.transport().group(), &buffer);
  }
  if (buffer.memory != RW_MEMORY_DEVICE || buffer.count == 0) return;
  if (!backend.direct()) {
    refuse_as(FindingKind::device_mismatch, RW_ERROR_UNSUPPORTED,
              "the {} is in device memory, and {} works on host memory; copy it there", role,
              std::string_view(backend.name));
  }
  if (buffer.device != comm.device()) {
    refuse_as(FindingKind::device_mismatch, RW_ERROR_INVALID_ARGUMENT,
              "the {} is on device {} and this rank is on device {}; allocate it "
              "through this rank's communicator",
              role, buffer.device, comm.device());
  }
}

// A buffer that is not used takes the type of the one that is.
void clear_like(rw_buffer& unused, const rw_buffer& used) {
  const ElementType type = type_of(used);
  unused = {};
  unused.dtype = type.dtype;
  unused.element_size = type.size;
  unused.type_name = type.name;
}

void validate_buffers(const Comm& comm, rw_op& op, bool reads, bool writes) {
  // An empty part needs no buffer at all, if the other says what type it would have.
  if (reads && writes) {
    reads = op.input.dtype != 0 || op.input.count > 0;
    writes = op.output.dtype != 0 || op.output.count > 0 || !reads;
  }
  if (reads) {
    validate_buffer(op.input, "input");
    validate_place(comm, op.input, "input");
  }
  if (writes) {
    validate_buffer(op.output, "output");
    validate_place(comm, op.output, "output");
  }
  if (!reads && !writes) op.input = op.output = {};
  if (!reads) clear_like(op.input, op.output);
  if (!writes) clear_like(op.output, op.input);
  if (type_of(op.input) != type_of(op.output)) {
    invalid("the input is {} and the output is {}; give them one type", describe(type_of(op.input)),
            describe(type_of(op.output)));
  }
}

void require_count(const rw_buffer& buffer, const char* role, std::uint64_t needed,
                   const char* because) {
  if (buffer.count == needed) return;
  invalid("the {} has {} and needs {}, {}; resize it or pass a slice", role,
          counted(buffer.count, "element"), needed, because);
}

// Checks a buffer that has a part for each rank. Gives the elements before this rank's part.
[[gnu::noinline]] std::uint64_t validate_parts(const Comm& comm, const rw_op& op,
                                               const rw_buffer& whole, const char* role,
                                               const std::uint64_t* counts, rw_buffer* own) {
  const auto ranks = static_cast<std::uint64_t>(comm.size());
  std::uint64_t total = 0;
  if (!is_uneven(op.kind)) {
    if (__builtin_mul_overflow(own->count, ranks, &total)) {
      invalid("{} parts of {} overflow 64 bits; check the count", ranks, own->count);
    }
    require_count(whole, role, total, "one part for each rank");
    return own->count * static_cast<std::uint64_t>(comm.rank());
  }
  if (counts == nullptr || op.part_count != ranks) {
    invalid("the {} has {} for {}; give one count for each rank", role,
            counted(counts == nullptr ? 0 : op.part_count, "count"), counted(ranks, "rank"));
  }
  for (const std::uint64_t count : std::span(counts, ranks)) {
    if (__builtin_add_overflow(total, count, &total)) {
      invalid("the counts of the {} overflow 64 bits; look for a negative one", role);
    }
  }
  require_count(whole, role, total, "the sum of its counts");
  if (own != nullptr) {
    require_count(*own, own == &op.input ? "input" : "output", counts[comm.rank()],
                  "this rank's entry in the counts");
  }
  return std::accumulate(counts, counts + comm.rank(), std::uint64_t{0});
}

// Gives how far the output lies after the input, in elements, when the call is in place.
std::uint64_t validate_counts(const Comm& comm, rw_op& op, rw_op_kind kind, bool reads,
                              bool writes) {
  const bool splits_input = reads && (scatters(kind) || kind == RW_OP_ALL_TO_ALL_V);
  const bool splits_output = writes && (gathers(kind) || kind == RW_OP_ALL_TO_ALL_V);
  if (!splits_input || !is_uneven(kind)) op.input_counts = nullptr;
  if (!splits_output || !is_uneven(kind)) op.output_counts = nullptr;
  if (splits_input && splits_output) {
    validate_parts(comm, op, op.input, "input", op.input_counts, nullptr);
    validate_parts(comm, op, op.output, "output", op.output_counts, nullptr);
    return 0;
  }
  if (splits_input) return validate_parts(comm, op, op.input, "input", op.input_counts, &op.output);
  if (splits_output) {
    return 0 - validate_parts(comm, op, op.output, "output", op.output_counts, &op.input);
  }
  if (reads && writes) require_count(op.output, "output", op.input.count, "as many as the input");
  if (kind == RW_OP_ALL_TO_ALL && op.input.count % static_cast<unsigned>(comm.size()) != 0) {
    invalid("{} do not divide among {} ranks; pad them or use all_to_all_v",
            counted(op.input.count, "element"), comm.size());
  }
  return 0;
}

void validate_overlap(const rw_op& op, std::uint64_t in_place_distance) {
  if (op.input.count == 0 || op.output.count == 0) return;
  const auto input = reinterpret_cast<std::uintptr_t>(op.input.data);
  const auto output = reinterpret_cast<std::uintptr_t>(op.output.data);
  if (output == input + in_place_distance * op.input.element_size) return;
  if (input + size_in_bytes(op.input) <= output || output + size_in_bytes(op.output) <= input)
    return;
  refuse_as(FindingKind::overlapping_buffers, RW_ERROR_INVALID_ARGUMENT,
            "the input and the output overlap, and not as the in-place form has them; use separate "
            "buffers");
}

void validate_scalars(const Comm& comm, rw_op& op, rw_op_kind kind) {
  if (!is_transfer(kind) && !is_rooted(kind)) {
    op.peer = 0;
  } else if (op.peer < 0 || op.peer >= comm.size()) {
    invalid("the {} is {}, and group \"{}\" has ranks 0 to {}; give a rank of this group",
            is_transfer(kind) ? "peer" : "root", op.peer, comm.group().name, comm.size() - 1);
  }
  if (op.tag != 0 && !is_transfer(kind)) {
    invalid("only send and recv take a tag; use a label to tell collectives apart");
  }
  if (op.tag > RW_MAX_TAG) invalid("the tag is {}; use one up to {}", op.tag, int{RW_MAX_TAG});
  if ((op.flags & ~std::uint32_t{RW_OP_FLAG_BOOKKEEPING}) != 0) {
    invalid("the flags {:#x} are unknown; clear the descriptor before filling it in", op.flags);
  }
  if (op.stream != nullptr && !comm.backend().direct()) {
    fail(RW_ERROR_UNSUPPORTED, "{} has no streams; leave the stream null", comm.backend().name);
  }
  if (!reduces(kind)) op.reduce = RW_SUM;
  if (op.label != nullptr && *op.label == '\0') op.label = nullptr;
}

void validate_reduction(const rw_op& op) {
  if (reduce_op_name(op.reduce) == nullptr) {
    invalid("the reduction {} is unknown; use an rw_reduce_op", op.reduce);
  }
  if (can_reduce(op.input.dtype, op.reduce)) return;
  const char* remedy = op.input.dtype > RW_FLOAT64 ? "convert to a numeric type of 16 bits or more"
                       : op.reduce == RW_AVG       ? "convert to a numeric type"
                                                   : "bitwise reductions take bool and integers";
  invalid("the reduction {} is not defined for {}; {}", reduce_op_name(op.reduce),
          describe(type_of(op.input)), remedy);
}

[[gnu::noinline]] void validate_lists(const Comm& comm, rw_op& op) {
  const bool takes_indices = op.kind == RW_OP_BARRIER || op.kind == RW_OP_FETCH_ROWS ||
                             op.kind == RW_OP_SPLIT || op.kind == RW_OP_SUBGROUP;
  if (!takes_indices) op.index_count = 0;
  if (op.kind != RW_OP_ALL_GATHER_RAGGED) op.item_count = 0;
  if (op.index_count == 0) op.indices = nullptr;
  if (op.item_count == 0) op.items = nullptr;
  if ((op.index_count > 0 && op.indices == nullptr) || (op.item_count > 0 && op.items == nullptr)) {
    invalid("a list is null but its length is not 0; pass the list");
  }
  if (std::max(op.index_count, op.item_count) > most_bytes / sizeof(rw_buffer)) {
    invalid("the length of a list overflows; check how it was computed");
  }
  for (rw_buffer item : std::span(op.items, op.item_count)) {
    validate_buffer(item, "item");
    validate_place(comm, item, "item");
    if (type_of(item) != type_of(op.input)) {
      invalid("an item is {} in a list of {}; give all items one type", describe(type_of(item)),
              describe(type_of(op.input)));
    }
  }
  if (op.kind == RW_OP_SPLIT && op.index_count != 2) invalid("give a color and a key as `indices`");
  if (op.kind != RW_OP_SUBGROUP) return;
  std::vector<bool> listed(static_cast<std::size_t>(comm.size()));
  for (const std::int64_t member : std::span(op.indices, op.index_count)) {
    if (member < 0 || member >= comm.size() || listed[static_cast<std::size_t>(member)]) {
      invalid("the member {} is out of range or repeated; list ranks from 0 to {} once each",
              member, comm.size() - 1);
    }
    listed[static_cast<std::size_t>(member)] = true;
  }
}

void validate(const Comm& comm, rw_op& op, rw_op_kind kind) {
  if (op_name(kind) == nullptr) invalid("the kind {} is unknown; use an rw_op_kind", kind);
  validate_scalars(comm, op, kind);
  const bool is_root = op.peer == comm.rank();
  const bool has_data = kind != RW_OP_BARRIER && kind != RW_OP_SPLIT && kind != RW_OP_SUBGROUP;
  const bool reads = has_data && kind != RW_OP_RECV && (is_root || !only_root_reads(kind));
  const bool writes =
      has_data && kind != RW_OP_SEND && !is_helper(kind) && (is_root || !only_root_writes(kind));
  if (kind == RW_OP_BROADCAST && op.input.data == nullptr && op.input.count == 0) {
    op.input = op.output;
  }
  validate_buffers(comm, op, reads, writes);
  validate_overlap(op, validate_counts(comm, op, kind, reads, writes));
  if (reduces(kind)) validate_reduction(op);
  if (kind == RW_OP_BARRIER || is_helper(kind)) {
    validate_lists(comm, op);
  } else {
    op.index_count = op.item_count = 0;
    op.indices = nullptr;
    op.items = nullptr;
  }
  if (const auto vet = comm.backend().table.vet) check(vet(comm.transport().group(), &op));
}

}  // namespace

void validate_layout(rw_buffer& buffer, const char* role) {
  if (buffer.dtype == 0) invalid("the {} is missing or has no type; pass a typed buffer", role);
  if (dtype_name(buffer.dtype) == nullptr) {
    invalid("the {} has the unknown type {}; use an rw_dtype", role, buffer.dtype);
  }
  if (buffer.dtype != RW_OPAQUE) buffer.element_size = dtype_size(buffer.dtype);
  if (buffer.element_size == 0) invalid("the {} is opaque; set its element_size", role);
  if (buffer.memory < RW_MEMORY_UNSTATED || buffer.memory > RW_MEMORY_DEVICE) {
    invalid("the {} has the unknown memory kind {}; use an rw_memory", role, buffer.memory);
  }
  if (buffer.ndim > 0) {
    validate_shape(buffer, role);
  } else {
    buffer.shape = nullptr;
  }
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(buffer.count, buffer.element_size, &bytes) || bytes > most_bytes) {
    invalid("the size of the {}, {} x {}, overflows; look for a negative count", role, buffer.count,
            describe(type_of(buffer)));
  }
}

void validate_buffer(rw_buffer& buffer, const char* role) {
  validate_layout(buffer, role);
  if (size_in_bytes(buffer) >= address_space_bytes) {
    invalid("the size of the {}, {} x {}, overflows the address space; check its count", role,
            buffer.count, describe(type_of(buffer)));
  }
  if (buffer.data == nullptr && buffer.count > 0) {
    invalid("the {} is a null pointer with {}; allocate it first", role,
            counted(buffer.count, "element"));
  }
}

[[gnu::cold, gnu::noinline]] void refuse(Comm& comm, const rw_op& op, const Failure& reason) {
  if (const auto refused = comm.backend().table.refused) {
    const std::string kind = reason.finding_kind.empty()
                                 ? std::string(to_string(FindingKind::invalid_argument))
                                 : reason.finding_kind;
    refused(comm.transport().group(), &op, kind.c_str(), reason.what());
  }
  const char* name = op.name != nullptr ? op.name : op_name(op.kind);
  const std::string where = op.site.file == nullptr ? "" : " at " + describe(op.site);
  throw Failure(reason.status, printable(fmt::format("{}{}: {}", name != nullptr ? name : "a call",
                                                     where, reason.what())));
}

[[gnu::flatten]] rw_op validated(Comm& comm, const rw_op& described) {
  comm.require_usable();
  rw_op op;
  copy(described, op);
  op.struct_size = sizeof op;
  try {
    // The commonest call gets a copy of the same checks in which the compiler knows the kind.
    if (op.kind == RW_OP_ALL_REDUCE) {
      validate(comm, op, RW_OP_ALL_REDUCE);
    } else {
      validate(comm, op, op.kind);
    }
  } catch (const Failure& reason) {
    refuse(comm, op, reason);
  }
  return op;
}

}  // namespace rw
