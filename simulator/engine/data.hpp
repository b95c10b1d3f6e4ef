// What a meeting does to data. Reductions go in rank order, so results repeat bit for bit.
#pragma once

#include <optional>
#include <span>

#include "engine/state.hpp"

namespace rw::sim {

/// Gives an operation that has `sources` the input that it finds on reaching the head of its
/// stream.
void read_input(Op& op);

/// Combines a small reduction's inputs in rank order, as far as they are final, while they are
/// still in the cache.
void reduce_so_far(Meeting& meeting);

/// A finding if never-written bytes are among the inputs. `ops` are in one meeting.
std::optional<Finding> find_unwritten(const Group& group, std::span<const OpPtr> ops);

/// Sets the meeting's output, or each operation's. Their sizes in bytes agree, unless there is a
/// single sender.
void compute_outputs(Meeting& meeting);

}  // namespace rw::sim
