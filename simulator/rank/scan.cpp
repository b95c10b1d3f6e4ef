#include "rank/scan.hpp"

#include <array>
#include <bit>

namespace rw::sim {
namespace {

template <class T>
T load(std::uintptr_t address) {
  T value;
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

class Scanner {
 public:
  Scanner(Range buffer, const MarkTable& marks)
      : buffer_(buffer), marks_(marks), own_(marks.stamp_at(buffer)) {}

  [[nodiscard]] bool is_untouched() const { return own_ && is_filled(buffer_, own_word()); }

  std::vector<Sighting> everything() { return {{buffer_, *own_}}; }

  // NaNs that carry a stamp. Among NaNs with random payloads, one alone may be chance.
  std::vector<Sighting> floats(std::size_t size, bool is_reduced) {
    bool looks_random = false;
    for (std::uintptr_t at = buffer_.begin; at < buffer_.end; at += size) {
      const auto payload = size == 4 ? float32_payload(at) : float64_payload(at);
      if (!payload) continue;
      if (const auto stamp = decode_nan(*payload)) {
        add({at, at + size}, *stamp);
      } else {
        // What processors and libraries make has only its leading bits set, or all of them.
        const std::uint64_t tail = *payload << 16;
        looks_random = looks_random || (tail != 0 && std::countl_one(tail) < 19);
      }
    }
    std::erase_if(found_, [&](const Sighting& one) {
      const bool is_borne_out = is_reduced || one.stamp == own_ || marks_.knows(one.stamp, true);
      return one.range.size() < 8 && (looks_random || !is_borne_out);
    });
    return std::move(found_);
  }

  // An integer that was added to still lies close to the pattern.
  std::vector<Sighting> integers64() {
    if (!own_) return {};
    const std::uint64_t pattern = std::uint64_t{own_word()} << 32 | own_word();
    constexpr std::uint64_t reach = 1 << 24;
    for (std::uintptr_t at = buffer_.begin; at < buffer_.end; at += 8) {
      if (load<std::uint64_t>(at) - pattern + reach < 2 * reach) add({at, at + 8}, *own_);
    }
    return std::move(found_);
  }

  std::vector<Sighting> integers32() {
    if (!own_) return {};
    constexpr std::uint32_t reach = 1 << 15;
    const auto is_plain = [&](std::uintptr_t at) {  // absent, small, or the pattern again
      if (at < buffer_.begin || at >= buffer_.end) return true;
      const auto value = load<std::uint32_t>(at);
      return value + (1U << 24) < (1U << 25) || value == own_word();
    };
    bool all_are_close = buffer_.size() >= 8;
    for (std::uintptr_t at = buffer_.begin; at < buffer_.end; at += 4) {
      const auto value = load<std::uint32_t>(at);
      all_are_close = all_are_close && value - own_word() + reach < 2 * reach;
      if (value == own_word() && is_plain(at - 4) && is_plain(at + 4)) add({at, at + 4}, *own_);
    }
    return all_are_close ? everything() : std::move(found_);
  }

  // Runs of a known word, wherever they were copied to, cut to whole `unit`s.
  std::vector<Sighting> runs(std::uint64_t unit) {
    const Range words = aligned_words(buffer_);
    for (std::uintptr_t at = words.begin; at + 8 <= words.end;) {
      const auto word = load<std::uint32_t>(at);
      const auto stamp = load<std::uint32_t>(at + 4) == word ? decode_word(word) : std::nullopt;
      if (!stamp) {
        at += 4;
        continue;
      }
      const auto matches = [&](std::uintptr_t byte) {
        return load<std::byte>(byte) == pattern_byte(word, byte);
      };
      const std::uintptr_t floor = found_.empty() ? buffer_.begin : found_.back().range.end;
      Range run{at, at + 8};
      while (run.begin > floor && matches(run.begin - 1)) --run.begin;
      while (run.end < buffer_.end && matches(run.end)) ++run.end;
      at = (run.end + 3) / 4 * 4;
      run.begin += (unit - (run.begin - buffer_.begin) % unit) % unit;
      run.end -= (run.end - buffer_.begin) % unit;
      if (run.begin < run.end) add(run, *stamp);
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::uint32_t own_word() const { return unwritten_tag | *own_; }

  // A NaN's fraction, aligned as a float64's is, so that conversions leave it alone.
  static std::optional<std::uint64_t> float32_payload(std::uintptr_t at) {
    const auto bits = load<std::uint32_t>(at);
    if ((bits & 0x7FFF'FFFF) <= float32_exponent) return std::nullopt;
    return std::uint64_t{bits & 0x007F'FFFF} << 29;
  }

  static std::optional<std::uint64_t> float64_payload(std::uintptr_t at) {
    const std::uint64_t bits = load<std::uint64_t>(at) << 1 >> 1;
    if (bits <= std::uint64_t{float64_exponent} << 32) return std::nullopt;
    return bits << 12 >> 12;
  }

  // The value may have begun as a float32 or as a float64.
  [[nodiscard]] std::optional<Stamp> decode_nan(std::uint64_t payload) const {
    constexpr std::uint64_t lost_in_float32 = (1 << 29) - 1;
    const bool fits_float32 = (payload & lost_in_float32) == 0;
    if (fits_float32) {
      const auto word = float32_exponent | static_cast<std::uint32_t>(payload >> 29);
      if (const auto stamp = decode_word(word)) return stamp;
    }
    const auto high = float64_exponent | static_cast<std::uint32_t>(payload >> 32);
    const auto low = static_cast<std::uint32_t>(payload);
    const bool low_word_fits = fits_float32 ? low >> 29 == unwritten_tag >> 29
                                            : static_cast<Stamp>(low) == static_cast<Stamp>(high);
    return low_word_fits ? decode_word(high) : std::nullopt;
  }

  [[nodiscard]] std::optional<Stamp> decode_word(std::uint32_t word) const {
    const std::uint32_t tag = word & 0xFFFF'0000;
    const auto stamp = static_cast<Stamp>(word);
    const bool pending =
        tag == pending_tag || tag == pending_float64_tag || tag == quiet_pending_float64_tag;
    if (!pending && tag != unwritten_tag) return std::nullopt;
    if (word == confirmed_ || marks_.knows(stamp, pending)) {
      confirmed_ = word;
      return stamp;
    }
    return std::nullopt;
  }

  void add(Range range, Stamp stamp) {
    if (!found_.empty() && found_.back().stamp == stamp && found_.back().range.end == range.begin) {
      found_.back().range.end = range.end;
    } else {
      found_.push_back({range, stamp});
    }
  }

  Range buffer_;
  const MarkTable& marks_;
  std::optional<Stamp> own_;  // of the allocation that the buffer lies in
  mutable std::uint32_t confirmed_ = 0;
  std::vector<Sighting> found_;
};

}  // namespace

std::vector<Sighting> scan(Range buffer, rw_dtype dtype, std::uint64_t element_size,
                           bool is_reduced, const MarkTable& marks) {
  Scanner scanner(buffer, marks);
  if (scanner.is_untouched()) return scanner.everything();
  if (buffer.begin % 4 == 0) {
    if (dtype == RW_FLOAT32 || dtype == RW_FLOAT64) return scanner.floats(element_size, is_reduced);
    std::vector<Sighting> found;
    if (dtype == RW_INT32 || dtype == RW_UINT32) found = scanner.integers32();
    if (dtype == RW_INT64 || dtype == RW_UINT64) found = scanner.integers64();
    if (!found.empty()) return found;
  }
  return Scanner(buffer, marks).runs(dtype == RW_OPAQUE ? 1 : element_size);
}

std::uint64_t checksum(Range range) {
  // Independent lanes, so that the multiplications overlap.
  std::array<std::uint64_t, 8> lanes{1, 2, 3, 4, 5, 6, 7, 8};
  const auto absorb = [](std::uint64_t& lane, std::uint64_t word) {
    lane = std::rotl((lane ^ word) * 0x9E3779B97F4A7C15, 29);
  };
  std::uintptr_t at = range.begin;
  for (; range.end - at >= sizeof lanes; at += sizeof lanes) {
    for (std::size_t i = 0; i < lanes.size(); ++i)
      absorb(lanes[i], load<std::uint64_t>(at + 8 * i));
  }
  std::uint64_t sum = 0;
  for (; at < range.end; ++at) absorb(sum, load<std::uint8_t>(at) + 1U);
  for (const std::uint64_t lane : lanes) absorb(sum, lane);
  return sum;
}

}  // namespace rw::sim
