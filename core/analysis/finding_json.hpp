#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "rankwise/finding.hpp"

namespace rw {

using Json = nlohmann::ordered_json;

Json as_json(std::span<const rankwise::Finding::Call> rows);
Json as_json(const rankwise::Finding& finding);

/// Malformed UTF-8 in users' text is replaced, so the result always parses. It is all ASCII, and so
/// safe on a terminal.
std::string render_json(const Json& value, int indent);
std::string render_json(const rankwise::Finding& finding);

}  // namespace rw
