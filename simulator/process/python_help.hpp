#pragma once

#include "analysis/findings.hpp"

namespace rw::sim {

/// Replaces the usual help for the finding's kind, which names the C++ API, by advice for PyTorch.
void use_python_help(Finding& finding);

}  // namespace rw::sim
