#include "plan.hpp"

#include <unistd.h>

#include "arguments.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"
#include "support/vocabulary.hpp"

namespace rw::bench {
namespace {

// With more, the expected sums would not be exact in bfloat16.
constexpr int most_checked_ranks = 256;

template <class Choices, class Namer>
auto choose(std::string_view option, const std::string& text, const Choices& choices, Namer name) {
  std::string names;
  for (const auto& choice : choices) {
    if (name(choice) == text) return choice;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name(choice));
  }
  cli::refuse(option, text, "one of " + names);
}

rw_op_kind choose_operation(const std::string& text) {
  std::vector<rw_op_kind> kinds{RW_OP_SEND};
  for (rw_op_kind kind = RW_OP_BARRIER; kind <= RW_OP_ALL_TO_ALL_V; ++kind) kinds.push_back(kind);
  return choose("the operation", text, kinds, [](rw_op_kind kind) {
    return std::string_view(kind == RW_OP_SEND ? "send_recv" : op_name(kind));
  });
}

conform::Type choose_type(const std::string& text) {
  std::vector<conform::Type> types(conform::all_types().begin(), conform::all_types().end());
  std::erase_if(types, [](const auto& type) { return type.dtype == rankwise::DType::opaque; });
  return choose("--type", text, types, [](const auto& type) { return to_string(type.dtype); });
}

std::uint64_t parse_size(std::string_view item, const std::string& all) {
  const std::size_t unit =
      item.empty() ? std::string_view::npos : std::string_view("KMGkmg").find(item.back());
  const int shift = unit == std::string_view::npos ? 0 : 10 * static_cast<int>(unit % 3 + 1);
  const auto number = parse_integer(item.substr(0, item.size() - (shift == 0 ? 0 : 1)));
  if (!number || *number < 0 || *number > (std::int64_t{1} << (60 - shift))) {
    cli::refuse("--sizes", all, "numbers of bytes with commas between, such as 8,1K,64M");
  }
  return static_cast<std::uint64_t>(*number) << shift;
}

// Better than the kernel's killing a rank. Each has an input, an output and the expected output.
void require_memory(std::uint64_t bytes, int ranks, std::string_view size) {
  const auto memory = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes <= memory / 3 / ranks) return;
  fail(RW_ERROR_INVALID_ARGUMENT,
       "three buffers of {} on each of {} do not fit this machine's {} MiB; give smaller --sizes",
       size, counted(ranks, "rank"), memory >> 20);
}

}  // namespace

bool Plan::has_parts() const { return gathers(kind) || scatters(kind) || is_all_to_all(kind); }

double Plan::bus_factor() const {
  const double others_share = (ranks - 1.0) / ranks;
  if (kind == RW_OP_ALL_REDUCE) return 2 * others_share;
  return has_parts() ? others_share : 1;
}

Plan make_plan(const Request& request, int ranks) {
  if (ranks > most_checked_ranks) {
    cli::refuse("-n", std::to_string(ranks), fmt::format("at most {}", most_checked_ranks));
  }
  const auto time = parse_duration(request.time);
  if (!time) cli::refuse("--time", request.time, "a time such as 100ms or 2s");
  Plan plan{.kind = choose_operation(request.operation),
            .type = choose_type(request.type),
            .reduction = choose("--reduce", request.reduction, conform::all_reductions(),
                                [](rankwise::ReduceOp op) { return to_string(op); }),
            .ranks = ranks,
            .counts = {},
            .seconds = std::chrono::duration<double>(*time).count()};
  if (reduces(plan.kind) && !plan.type.reduces_with(plan.reduction)) {
    fail(RW_ERROR_INVALID_ARGUMENT, "there is no {} of {}; give another --reduce or --type",
         request.reduction, request.type);
  }
  const std::uint64_t unit = plan.has_parts() ? ranks : 1;
  for (const std::string& item : split(request.sizes, ',')) {
    const std::uint64_t bytes = parse_size(item, request.sizes);
    require_memory(bytes, ranks, item);
    const std::uint64_t units = bytes / plan.type.size / unit;
    plan.counts.push_back((bytes == 0 ? 0 : std::max<std::uint64_t>(units, 1)) * unit);
  }
  if (plan.kind == RW_OP_BARRIER) plan.counts = {0};
  return plan;
}

}  // namespace rw::bench
