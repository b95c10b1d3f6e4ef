// Where the transcripts of two runs part.
#pragma once

#include <optional>
#include <span>

#include "repeat/transcript.hpp"

namespace rw::sim {

/// A call of one rank. Earlier ones compare as less.
struct Spot {
  std::uint64_t time = 0;
  Transcript::Speaker speaker;
  std::size_t index = 0;  // among that rank's calls

  /// Null if the rank did not get that far.
  [[nodiscard]] const Transcript::Entry* in(const Transcript& transcript) const;

  bool operator==(const Spot&) const = default;
  bool operator<(const Spot& other) const {
    return std::tie(speaker.first, time, speaker, index) <
           std::tie(other.speaker.first, other.time, other.speaker, other.index);
  }
};

/// Either may be null.
bool are_same_call(const Transcript::Entry* one, const Transcript::Entry* other);

/// Each rank's first call that differs, or that only one of the runs has; the earliest first.
std::vector<Spot> different_calls(const Transcript& one, const Transcript& other);

/// The calls before those whose inputs differ, and do not vary anyway; the earliest first.
std::vector<Spot> different_inputs(const Transcript& one, const Transcript& other);

/// A call as a run with another filling made it.
struct Refilled {
  const Transcript::Entry* entry = nullptr;
  std::byte filling{};
};

/// The elements of an input that change with the filling.
struct Dependence {
  std::uint64_t elements = 0;  // in all
  std::uint64_t moved = 0;     // marked, or the filling itself, as padding is
  std::uint64_t computed = 0;  // the others
  std::uint64_t first = 0;     // of those
};

/// Nothing if an input was not kept. In a reduction, none counts as moved.
std::optional<Dependence> dependence_of(const Transcript::Entry& marked,
                                        std::span<const Refilled> others);

/// Whether both inputs were kept, and differ in that element.
bool differ_in_element(const Transcript::Entry& one, const Transcript::Entry& other,
                       std::uint64_t element);

}  // namespace rw::sim
