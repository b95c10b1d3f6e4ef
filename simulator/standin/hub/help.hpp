#pragma once

#include "rankwise/finding.hpp"

namespace rw::standin {

/// Replaces advice that names Rankwise's calls by advice for a program that calls NCCL.
void use_nccl_help(rankwise::Finding& finding);

}  // namespace rw::standin
