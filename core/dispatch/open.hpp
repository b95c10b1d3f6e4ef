#pragma once

#include <vector>

#include "dispatch/comm.hpp"

namespace rw {

/// Joins the job and opens this process's ranks, at most `capacity` of them. `store` is the one in
/// `config`, already taken over.
std::vector<Comm::Handle> open_world(const rw_config& config,
                                     std::shared_ptr<rankwise::Store> store, std::size_t capacity);

}  // namespace rw
