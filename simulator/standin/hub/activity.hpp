// Whether a program's processes can still make calls.
#pragma once

#include <chrono>
#include <optional>

#include "platform/process_table.hpp"
#include "standin/machine/machine.hpp"

namespace rw::standin {

/// False only if it is proved unable to until one of its calls returns.
bool may_run(const Machine& machine, const Process& process);

/// Nothing if one of `descendants` is at work. Otherwise, how long they must stay as they are
/// before that is taken to be for good: input may yet wake a process that waits for some.
std::optional<std::chrono::seconds> patience_with(const Machine& machine,
                                                  const std::vector<ProcessEntry>& descendants);

}  // namespace rw::standin
