#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <vector>

#include "rankwise/work.hpp"

namespace rankwise {

class Communicator;

/// What any operation takes besides its data, as in `comm.barrier({.label = "epoch end"})`.
struct CallOptions {
  const char* label = nullptr;  ///< ranks that give one must give the same
  void* stream = nullptr;       ///< a stream of the backend; by default the communicator's own
  std::uint32_t tag = 0;        ///< for send and recv, at most `RW_MAX_TAG`
};

/// The color with which a rank stays out of every group of a `split`.
inline constexpr int no_color = -1;

namespace detail {

/// The operations of `Communicator`, which return `Work` or `Pending`, and of `Batch::on`, which
/// return nothing or a `Ticket`.
///
/// All members call a group's collectives in the same order, with equal counts, types, roots and
/// reductions. Parts lie one after another in rank order, and counts are in elements. A bad
/// argument throws at once; a mismatch or a lost peer throws from the wait. `rw_op_kind` has the
/// rules for buffers in place.
template <class Issuer>
class Operations {
 public:
  auto send(const ConstBuffer& data, int to, CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_SEND, data, {}, options, site), to);
  }

  auto recv(const Buffer& data, int from, CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_RECV, {}, data, options, site), from);
  }

  auto barrier(CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_BARRIER, {}, {}, options, site));
  }

  auto broadcast(const Buffer& data, int root, CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_BROADCAST, {}, data, options, site), root);
  }

  /// Only the root needs `input`.
  auto broadcast(const ConstBuffer& input, const Buffer& output, int root, CallOptions options = {},
                 Site site = Site::here()) {
    return start(describe(RW_OP_BROADCAST, input, output, options, site), root);
  }

  /// Changes `data` on the root only.
  auto reduce(const Buffer& data, int root, ReduceOp op = ReduceOp::sum, CallOptions options = {},
              Site site = Site::here()) {
    return reduce(data, data, root, op, options, site);
  }

  /// Only the root needs `output`.
  auto reduce(const ConstBuffer& input, const Buffer& output, int root, ReduceOp op = ReduceOp::sum,
              CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_REDUCE, input, output, options, site), root, op);
  }

  auto all_reduce(const Buffer& data, ReduceOp op = ReduceOp::sum, CallOptions options = {},
                  Site site = Site::here()) {
    return all_reduce(data, data, op, options, site);
  }

  auto all_reduce(const ConstBuffer& input, const Buffer& output, ReduceOp op = ReduceOp::sum,
                  CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_ALL_REDUCE, input, output, options, site), 0, op);
  }

  /// Only the root needs `output`.
  auto gather(const ConstBuffer& input, const Buffer& output, int root, CallOptions options = {},
              Site site = Site::here()) {
    return start(describe(RW_OP_GATHER, input, output, options, site), root);
  }

  auto all_gather(const ConstBuffer& input, const Buffer& output, CallOptions options = {},
                  Site site = Site::here()) {
    return start(describe(RW_OP_ALL_GATHER, input, output, options, site));
  }

  /// Only the root needs `input`.
  auto scatter(const ConstBuffer& input, const Buffer& output, int root, CallOptions options = {},
               Site site = Site::here()) {
    return start(describe(RW_OP_SCATTER, input, output, options, site), root);
  }

  auto reduce_scatter(const ConstBuffer& input, const Buffer& output, ReduceOp op = ReduceOp::sum,
                      CallOptions options = {}, Site site = Site::here()) {
    return start(describe(RW_OP_REDUCE_SCATTER, input, output, options, site), 0, op);
  }

  auto all_to_all(const ConstBuffer& input, const Buffer& output, CallOptions options = {},
                  Site site = Site::here()) {
    return start(describe(RW_OP_ALL_TO_ALL, input, output, options, site));
  }

  /// Only the root needs `output` and `counts`.
  auto gather_v(const ConstBuffer& input, const Buffer& output, Counts counts, int root,
                CallOptions options = {}, Site site = Site::here()) {
    return start(uneven(describe(RW_OP_GATHER_V, input, output, options, site), {}, counts), root);
  }

  auto all_gather_v(const ConstBuffer& input, const Buffer& output, Counts counts,
                    CallOptions options = {}, Site site = Site::here()) {
    return start(uneven(describe(RW_OP_ALL_GATHER_V, input, output, options, site), {}, counts));
  }

  /// Only the root needs `input` and `counts`.
  auto scatter_v(const ConstBuffer& input, Counts counts, const Buffer& output, int root,
                 CallOptions options = {}, Site site = Site::here()) {
    return start(uneven(describe(RW_OP_SCATTER_V, input, output, options, site), counts, {}), root);
  }

  auto reduce_scatter_v(const ConstBuffer& input, Counts counts, const Buffer& output,
                        ReduceOp op = ReduceOp::sum, CallOptions options = {},
                        Site site = Site::here()) {
    return start(uneven(describe(RW_OP_REDUCE_SCATTER_V, input, output, options, site), counts, {}),
                 0, op);
  }

  auto all_to_all_v(const ConstBuffer& input, Counts input_counts, const Buffer& output,
                    Counts output_counts, CallOptions options = {}, Site site = Site::here()) {
    return start(uneven(describe(RW_OP_ALL_TO_ALL_V, input, output, options, site), input_counts,
                        output_counts));
  }

  // Helpers. Each blocks until the ranks have exchanged sizes; the payload moves asynchronously.

  /// Concatenates inputs whose first extents may differ into a new `Array`, with no padding.
  auto all_gather_v(const ConstBuffer& input, CallOptions options = {}, Site site = Site::here()) {
    return produce<Array>(describe(RW_OP_ALL_GATHER_NEW, input, {}, options, site));
  }

  /// Gathers lists of any length, of items of any shape, in three collectives. `Array::items` of
  /// the result views each. `dtype` says what an empty list holds.
  auto all_gather_ragged(std::span<const ConstBuffer> items, DType dtype, CallOptions options = {},
                         Site site = Site::here()) {
    return gather_items(items,
                        items.empty() || items[0].dtype() != dtype ? ConstBuffer(nullptr, 0, dtype)
                                                                   : items[0].slice(0, 0),
                        options, site);
  }

  /// The same for a list of arrays.
  template <std::same_as<Array> Item>
  auto all_gather_ragged(const std::vector<Item>& items, DType dtype, CallOptions options = {},
                         Site site = Site::here()) {
    return all_gather_ragged(std::vector<ConstBuffer>(items.begin(), items.end()), dtype, options,
                             site);
  }

  /// The same for a list of containers, such as a vector of vectors.
  template <class Item>
  requires Viewable<const Item&, const void>
  auto all_gather_ragged(const std::vector<Item>& items, CallOptions options = {},
                         Site site = Site::here()) {
    return gather_items(std::vector<ConstBuffer>(items.begin(), items.end()),
                        {static_cast<ElementOf<const Item>*>(nullptr), 0}, options, site);
  }

  /// Gives the rows `indices` of the concatenation of every rank's `rows`, and moves only those.
  /// Ranks may hold and ask for different numbers. An index out of range throws on every rank.
  auto fetch_rows(const ConstBuffer& rows, List<std::int64_t> indices, CallOptions options = {},
                  Site site = Site::here()) {
    return produce<Array>(describe(RW_OP_FETCH_ROWS, rows, {}, options, site), indices);
  }

  /// Gives every rank a copy of the root's `data`, with its type and shape. Others pass `{}`.
  auto broadcast_new(const ConstBuffer& data, int root, CallOptions options = {},
                     Site site = Site::here()) {
    rw_op op = describe(RW_OP_BROADCAST_NEW, data, {}, options, site);
    op.peer = root;
    return produce<Array>(op);
  }

  /// Groups the ranks that pass one color, ordered by `key` and then by rank. With `no_color` the
  /// result is an empty `Communicator`. A label names the new group in reports.
  auto split(int color, int key = 0, CallOptions options = {}, Site site = Site::here()) {
    return produce<Communicator>(describe(RW_OP_SPLIT, {}, {}, options, site), {color, key});
  }

  /// Groups `members`, in that order. Every rank calls it with the same list, and those not in it
  /// get an empty `Communicator`.
  auto subgroup(List<int> members, CallOptions options = {}, Site site = Site::here()) {
    return produce<Communicator>(describe(RW_OP_SUBGROUP, {}, {}, options, site),
                                 std::vector<std::int64_t>(members.begin(), members.end()));
  }

 private:
  static rw_op describe(rw_op_kind kind, const ConstBuffer& input, const Buffer& output,
                        const CallOptions& options, Site site) {
    // Every field is named, or GCC would first clear the whole with a slow string instruction.
    return {.struct_size = sizeof(rw_op),
            .kind = kind,
            .input = input.c_buffer(),
            .output = output.c_buffer(),
            .input_counts = nullptr,
            .output_counts = nullptr,
            .items = nullptr,
            .indices = nullptr,
            .part_count = 0,
            .item_count = 0,
            .index_count = 0,
            .peer = 0,
            .reduce = RW_SUM,
            .tag = options.tag,
            .flags = 0,
            .stream = options.stream,
            .label = options.label,
            .name = nullptr,
            .via = nullptr,
            .site = {site.file, site.line},
            .group_id = 0,
            .sequence = 0,
            .batch = 0};
  }

  static rw_op uneven(rw_op op, Counts input_counts, Counts output_counts) {
    if (!input_counts.empty() && !output_counts.empty() &&
        input_counts.size() != output_counts.size()) {
      throw Error(Status::invalid_argument,
                  "all_to_all_v got count lists of different lengths; give one count a rank");
    }
    op.input_counts = input_counts.empty() ? nullptr : input_counts.data();
    op.output_counts = output_counts.empty() ? nullptr : output_counts.data();
    op.part_count = std::max(input_counts.size(), output_counts.size());
    return op;
  }

  auto start(rw_op&& op, int peer = 0, ReduceOp reduction = ReduceOp::sum) {
    op.peer = peer;
    op.reduce = static_cast<rw_reduce_op>(reduction);
    return static_cast<Issuer*>(this)->issue(op);
  }

  template <class Result>
  auto produce(rw_op op, List<std::int64_t> indices = {}) {
    op.indices = indices.data();
    op.index_count = indices.size();
    return static_cast<Issuer*>(this)->template issue_helper<Result>(op);
  }

  auto gather_items(std::span<const ConstBuffer> items, const ConstBuffer& type,
                    const CallOptions& options, Site site) {
    std::vector<rw_buffer> raw;
    raw.reserve(items.size());
    for (const ConstBuffer& item : items) raw.push_back(item.c_buffer());
    rw_op op = describe(RW_OP_ALL_GATHER_RAGGED, type, {}, options, site);
    op.items = raw.data();
    op.item_count = raw.size();
    return produce<Array>(op);
  }
};

}  // namespace detail
}  // namespace rankwise
