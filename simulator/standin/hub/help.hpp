#pragma once

#include "rankwise/finding.hpp"

namespace rw::standin {

/// Words a finding for a program that calls NCCL, and knows nothing of Rankwise's calls.
void use_nccl_help(rankwise::Finding& finding);

}  // namespace rw::standin
