#pragma once

#include <optional>

#include "engine/state.hpp"

namespace rw::sim {

/// Compares a new operation's memory with that of its process's pending ones. Those that it is
/// ordered after and whose output it reads become its `sources`; any other conflict is a finding.
/// `visit` is a number that no earlier walk used.
std::optional<Finding> check_memory(Op& op, std::uint64_t visit);

/// Sets `visit` on every undelivered operation that `from` is ordered after.
void mark_ancestors(const Op& from, std::uint64_t visit);

}  // namespace rw::sim
