// The recorders of this process. log.hpp declares the part that dispatch uses.
#pragma once

#include <cstdint>

namespace rw::record {

/// Has another thread send every record file to the disk.
void flush_records_soon();

/// Since 1970. Safe in a signal handler.
std::int64_t now_ns();

}  // namespace rw::record
