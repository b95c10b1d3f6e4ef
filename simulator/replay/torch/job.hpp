#pragma once

#include <map>

#include "replay/recording.hpp"
#include "replay/torch/dump.hpp"

namespace rw::replay::torch {

/// Whether `rank` is in every group of the dump whose members are given.
bool may_be_of_rank(const Dump& dump, int rank);

/// `dumps` are by rank, and each may be of its rank. `likely_size` serves if none gives the job's.
Recording from_dumps(std::map<int, Dump> dumps, int likely_size);

}  // namespace rw::replay::torch
