// Whether calls that meet agree. Needs no payloads.
#pragma once

#include <optional>
#include <span>

#include "analysis/group.hpp"

namespace rw {

/// Compares one collective across a group. `calls` is indexed by rank, and null for a rank that has
/// not arrived. Where calls differ in several ways, the kind is the first of: op, group, root,
/// count, dtype, shape, reduce op, label.
std::optional<Finding> compare_collective(const GroupIdentity& group,
                                          std::span<const Call* const> calls,
                                          const AgreedHistory& history);

/// Compares a send with the recv that it met.
std::optional<Finding> compare_transfer(const GroupIdentity& group, const Call& send,
                                        const Call& recv);

/// Such as `all_reduce #12 in group "world"`.
std::string describe_collective(const GroupIdentity& group, const Call& call);

}  // namespace rw
