#pragma once

#include <span>

#include "record/files.hpp"
#include "record/format.hpp"

namespace rw::record {

enum class Writer : std::uint8_t { gone, running };

/// The history in a record's words, with its events from index `from` on. While the writer runs,
/// what changes under the reader is left out, and is no damage.
Reading assemble(std::span<const Word> words, Writer writer, Word from = 0);

}  // namespace rw::record
