#include "search/schedule_text.hpp"

#include <algorithm>
#include <charconv>

#include "support/failure.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace rw::sim {
namespace {

using rankwise::sim::Options;

constexpr std::string_view version = "v1";
constexpr std::size_t options_digits = 4;
constexpr std::size_t program_digits = 6;
constexpr std::size_t checksum_digits = 3;
constexpr std::size_t choice_digits = 10;

constexpr std::uint64_t values_of(std::size_t digits) { return std::uint64_t{1} << (4 * digits); }
static_assert(values_of(program_digits) == Trail::programs &&
              values_of(choice_digits) == Choice::ids);

std::uint64_t fingerprint_of(const Options& options) {
  std::uint64_t hash =
      hash_of(options.ranks, hash_each(options.devices), options.model, options.seed);
  for (const std::string& fault : options.faults) hash = hash_of(hash, hash_text(fault));
  return hash % values_of(options_digits);
}

std::string compose(std::uint64_t options, std::uint32_t program, const std::vector<Pin>& pins) {
  std::uint64_t checksum = hash_of(options, program);
  std::string tail;
  for (const Pin& pin : pins) {
    checksum = hash_of(checksum, pin.choice, pin.answer);
    tail += fmt::format("-{:0{}x}", pin.choice, choice_digits);
    if (pin.answer != 1) tail += fmt::format(".{}", pin.answer);
  }
  return fmt::format("{}-{:0{}x}{:0{}x}{:0{}x}{}", version, options, options_digits, program,
                     program_digits, checksum % values_of(checksum_digits), checksum_digits, tail);
}

// Zero if it is no number, which the comparison with the composed text then shows.
template <class Number>
Number number_in(std::string_view text, std::size_t begin, std::size_t digits, int base = 16) {
  const std::string_view part = text.substr(std::min(begin, text.size()), digits);
  Number number = 0;
  std::from_chars(part.data(), part.data() + part.size(), number, base);
  return number;
}

}  // namespace

std::string write_schedule(const Options& options, std::uint32_t program,
                           const std::vector<Pin>& pins) {
  return compose(fingerprint_of(options), program, pins);
}

void refuse_schedule(const Options& options, const std::string& reason) {
  constexpr std::size_t most_shown = 64;
  fail(RW_ERROR_INVALID_ARGUMENT, "cannot replay the schedule \"{}{}\": {}",
       printable(options.schedule.substr(0, most_shown)),
       options.schedule.size() > most_shown ? "..." : "", reason);
}

Schedule read_schedule(const Options& options) {
  const std::vector<std::string> parts = split(options.schedule, '-');
  if (parts.size() < 2 || !parts[0].starts_with('v') || !parse_integer(parts[0].substr(1))) {
    refuse_schedule(options, fmt::format("it is malformed; copy one from a report, where it starts "
                                         "with \"{}-\"",
                                         version));
  }
  if (parts[0] != version) {
    refuse_schedule(options, "it was made by another version of Rankwise; explore again");
  }
  const auto made_with = number_in<std::uint64_t>(parts[1], 0, options_digits);
  const auto program = number_in<std::uint32_t>(parts[1], options_digits, program_digits);
  Schedule schedule{.program = program};
  for (std::size_t i = 2; i < parts.size(); ++i) {
    const bool has_answer = parts[i].size() > choice_digits;
    schedule.pins.push_back(
        {number_in<std::uint64_t>(parts[i], 0, choice_digits),
         has_answer ? number_in<std::uint32_t>(parts[i], choice_digits + 1, choice_digits, 10)
                    : 1});
  }
  std::ranges::sort(schedule.pins);
  if (compose(made_with, program, schedule.pins) != options.schedule) {
    refuse_schedule(options, "it is cut short or mistyped; copy all of it from the report");
  }
  if (made_with != fingerprint_of(options)) {
    refuse_schedule(options,
                    "it was made with other ranks or devices, another model or seed, or other "
                    "faults; use the report's whole replay line");
  }
  return schedule;
}

}  // namespace rw::sim
