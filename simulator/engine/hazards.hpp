#pragma once

#include "engine/state.hpp"

namespace rw::sim {

/// Compares a new operation's memory with that of its process's `pending` ones. Those that it is
/// ordered after and whose output it reads become its `sources`; gives the newest that conflicts
/// in any other way, or null. `visit` is a number that no earlier walk used.
const Op* check_memory(Op& op, std::span<const OpPtr> pending, std::uint64_t visit);

Finding explain_conflict(const Op& op, const Op& pending);

/// Sets `visit` on every undelivered operation that `from` is ordered after.
void mark_ancestors(const Op& from, std::uint64_t visit);

}  // namespace rw::sim
