#include "support/settings.hpp"

#include <cstdlib>
#include <limits>

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

[[noreturn]] void malformed(const Setting& setting, std::string_view expected) {
  fail(RW_ERROR_SETUP, "{} is \"{}\"; set it to {}, or unset it", setting.name,
       printable(setting.text()), expected);
}

}  // namespace

std::string Setting::text() const {
  const std::string_view value = or_empty(std::getenv(name));
  return std::string(value.empty() ? fallback : value);
}

bool Setting::flag() const {
  const std::string value = lower_case(text());
  if (value == "1" || value == "on" || value == "true" || value == "yes") return true;
  if (value == "0" || value == "off" || value == "false" || value == "no") return false;
  malformed(*this, "0 or 1");
}

std::chrono::nanoseconds Setting::duration() const {
  if (const auto value = parse_duration(text())) return *value;
  malformed(*this, "a positive time such as 30s, 500ms or 10m");
}

std::optional<int> Setting::positive_integer() const {
  if (text().empty()) return std::nullopt;
  const auto value = parse_integer(text());
  if (!value || *value < 1 || *value > std::numeric_limits<int>::max()) {
    malformed(*this, "a positive whole number");
  }
  return static_cast<int>(*value);
}

}  // namespace rw
