#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rw {

/// A copy that lasts until the process ends. Equal texts share one.
const char* intern(std::string_view text);

inline std::string_view or_empty(const char* text) { return text == nullptr ? "" : text; }

std::string lower_case(std::string_view text);

std::vector<std::string> split(std::string_view text, char separator);

/// Safe to write to a terminal: control characters and malformed UTF-8 are spelled as \xNN.
std::string printable(std::string_view text);

/// One word of a POSIX shell command.
std::string shell_quoted(std::string_view word);

/// "rank 3" or "ranks 0-2, 5", from ascending ranks. A long list is cut short.
std::string describe_ranks(std::span<const int> ranks);

/// "1 element" or "3 elements".
std::string counted(std::uint64_t count, std::string_view noun);

/// The whole text as a decimal number, or nothing.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// A positive time of up to a year, such as "30", "1.5s", "200ms", "10m" or "2h", or nothing.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// Such as "1.5 s".
std::string describe_duration(std::chrono::nanoseconds duration);

}  // namespace rw
