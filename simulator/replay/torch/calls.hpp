// From the name and tensors in an entry to a call that can be compared.
#pragma once

#include "analysis/call.hpp"
#include "replay/torch/document.hpp"

namespace rw::replay::torch {

/// A lasting copy of a short text from a dump. Throws if it is long.
const char* lasting_name(std::string_view text);

/// `operation` is a profiling name without its backend, such as "all_reduce" or "send 1->2". The
/// call has only what all ranks must agree on. Throws if the entry is malformed.
Call describe_call(std::string_view operation, const Value& entry);

/// Whether it only marks the end of the operations that were coalesced before it.
bool ends_batch(std::string_view operation, const Value& entry);

}  // namespace rw::replay::torch
