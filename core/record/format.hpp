// Version 1 of a record, in memory and in a file alike. docs/records.md describes it in full.
//
// It is all 64-bit words, read while they are written. A word that changes alone is sealed, and
// words that are written together end in a checksum, so a reader needs no lock and trusts nothing.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace rw::record {

static_assert(std::endian::native == std::endian::little);

using Word = std::uint64_t;

inline Word load(const Word& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }
inline void store(Word& word, Word value) { __atomic_store_n(&word, value, __ATOMIC_RELAXED); }
/// Whoever loads it also sees what was stored before.
inline void publish(Word& word, Word value) { __atomic_store_n(&word, value, __ATOMIC_RELEASE); }

/// No change within one byte turns a multiple of 257 into another. The low byte stays as it was.
constexpr Word seal(Word value) { return value * 257; }
constexpr std::optional<Word> unseal(Word word) {
  return word % 257 == 0 ? std::optional(word / 257) : std::nullopt;
}

constexpr Word checksum_with(Word sum, Word word) { return std::rotl(sum, 7) + word; }

constexpr Word halves(std::uint32_t low, std::uint32_t high) { return low | Word{high} << 32; }
constexpr std::uint32_t low_half(Word word) { return static_cast<std::uint32_t>(word); }
constexpr std::uint32_t high_half(Word word) { return static_cast<std::uint32_t>(word >> 32); }
constexpr std::uint32_t bits(Word word, int first, int count) {
  return low_half(word >> first & ((Word{1} << count) - 1));
}

constexpr Word words_for_bytes(Word bytes) { return (bytes + 7) / 8; }

namespace limits {
inline constexpr Word file_bytes = Word{1} << 30;
inline constexpr Word slots = Word{1} << 21;
inline constexpr std::int32_t ranks = 1 << 20;
inline constexpr Word text_words = 65535;
inline constexpr Word text_bytes = 4096;
inline constexpr Word list_length = (1 << 14) - 1;
}  // namespace limits

namespace header {
inline constexpr Word magic = 0x44524F4345525752;  // "RWRECORD"
inline constexpr Word version = 1;

enum : std::uint8_t {
  // Sealed words. Before them come the magic, the version and the entry that names the rank.
  whole_from = 24,
  lists_written,
  near_used,
  far_used,
  ending,
  ending_time,  // in microseconds
  words = 32
};

enum Flag : std::uint8_t { is_copy = 1, is_unlocked = 2, is_damaged = 4 };
inline constexpr Word host_bytes = 64;
}  // namespace header

namespace slot {
inline constexpr Word words = 12;  // a stamp, the fields and a checksum
using Fields = std::array<Word, words - 2>;

/// The low byte of a stamp. A slot is not written again while it has `held`.
enum Outcome : std::uint8_t {
  empty = 0,
  held = 0x80,
  writing = held | 1,
  pending = held | 2,
  done = 3,
  failed = 0x40,  // with the status in the bits below
};

enum Flag : std::uint8_t { bookkeeping = 1, abridged = 2 };

constexpr Word stamp(Word index, unsigned outcome) { return seal(index << 8 | outcome); }

/// Most shapes fit in the word that would refer to them, where they last as long as their call.
inline constexpr Word has_shape = Word{1} << 63;
inline constexpr std::array<int, 7> extent_bits{0, 60, 30, 20, 15, 12, 10};  // by their number

/// 0 if it does not fit.
inline Word pack_shape(std::span<const std::int64_t> shape) {
  if (shape.size() >= extent_bits.size()) return 0;
  const int width = extent_bits[shape.size()];
  Word packed = 0;
  Word all = 0;
  for (const std::int64_t extent : shape) {
    packed = packed << width | static_cast<Word>(extent);
    all |= static_cast<Word>(extent);
  }
  return all >> width == 0 ? has_shape | shape.size() << 60 | packed : 0;
}
}  // namespace slot

namespace wait_slot {
inline constexpr Word count = 64;
inline constexpr Word words = 8;  // a stamp, six fields and a checksum
enum State : std::uint8_t { free, writing, blocked, expired, failed };
}  // namespace wait_slot

namespace section {
enum : std::uint8_t {
  // Sealed words.
  size,
  state,
  collectives,
  starting,  // the stamp of the event that is being started
  failure,
  // Entries.
  failure_text,
  identity = failure_text + 64,
};
enum State : std::uint8_t { unused, open, closed };
enum Flag : std::uint8_t { checks = 1, direct = 2, lists_ranks = 4 };

inline constexpr Word failure_text_bytes = 8 * (identity - failure_text - 2);
/// After the identity, for each peer: the count and the tags of sends, then those of recvs.
inline constexpr Word words_a_peer = 4;

/// The count's low bits say how many transfers the sum is of.
constexpr Word tags_word(Word count, std::uint32_t sum) {
  return seal(Word{sum} << 16 | (count & 0xFFFF));
}
}  // namespace section

/// Where the areas are, in words. Groups come early, so that a truncated file still has the counts.
struct Layout {
  Word text_words = 0;
  Word near_words = 0;
  Word slots = 0;       // a power of two
  Word list_words = 0;  // likewise

  static constexpr Word waits = header::words;
  static constexpr Word texts = waits + wait_slot::count * wait_slot::words;
  [[nodiscard]] Word near_groups() const { return texts + text_words; }
  [[nodiscard]] Word ring() const { return near_groups() + near_words; }
  [[nodiscard]] Word lists() const { return ring() + slots * slot::words; }
  [[nodiscard]] Word far_groups() const { return lists() + list_words; }
};

inline constexpr Word no_wrap = ~Word{0};

/// Writes an entry: words and then their checksum, which starts from the position plus 1.
class EntryWriter {
 public:
  EntryWriter(Word* area, Word position, Word mask = no_wrap)
      : area_(area), position_(position), mask_(mask), sum_(position + 1) {}

  void put(Word word) {
    sum_ = checksum_with(sum_, word);
    store(area_[position_++ & mask_], word);
  }

  void put_bytes(std::string_view bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      Word word = 0;
      std::memcpy(&word, bytes.data() + at, std::min<std::size_t>(8, bytes.size() - at));
      put(word);
    }
  }

  void put_text(std::string_view text) {
    put(text.size());
    put_bytes(text);
  }

  void finish() { put(sum_); }

 private:
  Word* area_;
  Word position_;
  Word mask_;
  Word sum_;
};

/// Reads one. Past the end of its area it reads zeros, and is not sound.
class EntryReader {
 public:
  EntryReader(std::span<const Word> area, Word position, Word mask = no_wrap)
      : area_(area), position_(position), mask_(mask), sum_(position + 1) {}

  Word get() {
    const Word at = position_++ & mask_;
    is_within_ = is_within_ && at < area_.size();
    const Word word = is_within_ ? load(area_[at]) : 0;
    sum_ = checksum_with(sum_, word);
    return word;
  }

  std::string get_bytes(Word count) {
    std::string bytes(8 * words_for_bytes(count), '\0');
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      const Word word = get();
      std::memcpy(&bytes[at], &word, 8);
    }
    bytes.resize(count);
    return bytes;
  }

  std::string get_text() {
    const Word length = get();
    is_within_ = is_within_ && length <= limits::text_bytes;
    return get_bytes(is_within_ ? length : 0);
  }

  /// Reads the checksum.
  [[nodiscard]] bool is_sound() {
    const Word expected = sum_;
    return get() == expected && is_within_;
  }

  [[nodiscard]] Word position() const { return position_; }

 private:
  std::span<const Word> area_;
  Word position_;
  Word mask_;
  Word sum_;
  bool is_within_ = true;
};

}  // namespace rw::record
