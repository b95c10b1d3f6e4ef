#pragma once

#include <string>

namespace rw {

/// Asks the launcher through the system's libpmix, which is loaded only now. Throws a `Failure`.
std::string pmix_host_of_process_0();

}  // namespace rw
