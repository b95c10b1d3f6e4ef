#pragma once

#include "rankwise/plugin.h"

namespace rw {

/// The table that plugins get.
const rw_services& services();

}  // namespace rw
