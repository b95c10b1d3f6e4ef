#include "standin/machine/setup.hpp"

#include <limits>

#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw::standin {
namespace {

[[noreturn]] void malformed(const Setting& setting, std::string_view expected) {
  fail(RW_ERROR_SETUP, "{} is \"{}\"; set it to {}, or unset it", setting.name,
       printable(setting.text()), expected);
}

int read_version(const Setting& setting) {
  std::vector<int> numbers;
  for (const std::string& part : split(setting.text(), '.')) {
    const auto number = parse_integer(part);
    numbers.push_back(number && *number < 100 && *number >= 0 ? static_cast<int>(*number) : -1);
  }
  if (numbers.size() != 3 || numbers[0] != 2 || numbers[1] < 0 || numbers[2] < 0) {
    malformed(setting, "a version of NCCL 2, such as 2.14.3");
  }
  return nccl_version_code(numbers[0], numbers[1], numbers[2]);
}

std::uint64_t read_bytes(const Setting& setting) {
  std::string text = lower_case(setting.text());
  const std::size_t unit = std::string_view("kmg").find(text.back());
  const int shift = unit == std::string_view::npos ? 0 : 10 * (static_cast<int>(unit) + 1);
  if (shift > 0) text.pop_back();
  const auto number = parse_integer(text);
  constexpr std::int64_t most = std::int64_t{1} << 40;
  if (!number || *number < 1 || *number > most >> shift) {
    malformed(setting, "a size of up to 1024G, such as 4096, 64M or 16G");
  }
  return static_cast<std::uint64_t>(*number) << shift;
}

std::optional<int> read_rank(const Setting& setting) {
  if (setting.text().empty()) return std::nullopt;
  const auto rank = parse_integer(setting.text());
  if (!rank || *rank < 0 || *rank > std::numeric_limits<int>::max()) malformed(setting, "a rank");
  return static_cast<int>(*rank);
}

}  // namespace

Setup Setup::from_environment() {
  return {read_version(settings::standin_nccl_version), read_bytes(settings::standin_memory),
          read_rank(settings::standin_fail_init)};
}

}  // namespace rw::standin
