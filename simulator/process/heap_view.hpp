#pragma once

#include "rank/marks.hpp"

namespace rw::sim {

/// Null unless the heap tracker is loaded and really sees this process's `malloc`.
HeapView* find_heap_view();

}  // namespace rw::sim
