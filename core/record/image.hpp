// Writes the parts of a record into zeroed memory, for a recorder and for a copy alike.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "record/format.hpp"
#include "record/history.hpp"

namespace rw::record {

/// A text's position in its area, plus 1. 0 is no text.
using TextId = std::uint16_t;

/// What goes into the ring of lists. A wait keeps its batches as `input_counts`.
struct Lists {
  std::uint64_t opaque_size = 0;
  std::span<const std::int64_t> shape;
  std::span<const std::uint64_t> input_counts;
  std::span<const std::uint64_t> output_counts;
  std::span<const std::int64_t> members;
  std::string_view label;

  [[nodiscard]] Word words() const {
    return 3 + shape.size() + input_counts.size() + output_counts.size() + members.size() +
           words_for_bytes(label.size());
  }
  [[nodiscard]] bool empty() const { return words() == 3 && opaque_size == 0; }
};

constexpr Word pack_texts(TextId file, TextId name, TextId via, TextId type_name) {
  return file | Word{name} << 16 | Word{via} << 32 | Word{type_name} << 48;
}

struct EventFields {
  Event::Kind kind = Event::Kind::call;
  std::uint32_t member = 0;  // its serial number
  std::uint32_t thread = 0;
  Word sequence = 0;
  Word number = 0;
  Word count = 0;
  Word batch = 0;
  Word stream = 0;
  rw_op_kind op = 0;
  rw_dtype dtype = 0;
  rw_reduce_op reduce = 0;
  unsigned flags = 0;  // slot::Flag
  std::int32_t peer = 0;
  std::uint32_t tag = 0;
  std::uint32_t line = 0;
  Word texts = 0;  // from `pack_texts`
  Word lists = 0;  // their position plus 1, or a packed shape

  [[nodiscard]] slot::Fields packed() const {
    const auto what = static_cast<std::uint32_t>(op | dtype << 8 | reduce << 16) | flags << 24 |
                      static_cast<std::uint32_t>(kind) << 28;
    return {sequence,
            number,
            count,
            batch,
            stream,
            halves(member, thread),
            halves(what, line),
            halves(static_cast<std::uint32_t>(peer), tag),
            texts,
            lists};
  }
};

struct WaitFields {
  Wait::Kind kind = Wait::Kind::work;
  bool abridged = false;
  std::uint32_t member = 0;
  std::uint32_t thread = 0;
  TextId file = 0;
  std::uint32_t line = 0;
  Word stream_or_batch = 0;
  Word lists = 0;  // unless it has one batch
  Word after = 0;
  std::int64_t timeout_ns = -1;
};

/// The words of one `Member`.
class Section {
 public:
  Section() = default;
  Section(Word* words, const Member& member)
      : words_(words), peers_(words + section::identity + identity_words(member)) {}

  static Word words_for(const Member& member) {
    return section::identity + identity_words(member) +
           section::words_a_peer * static_cast<Word>(member.group.size);
  }

  /// Leaves out the counts and the failure.
  void describe(const Member& member, std::uint32_t serial, bool is_direct, TextId file,
                TextId backend);

  void set(unsigned word, Word value) { publish(words_[word], seal(value)); }
  [[nodiscard]] Word get(unsigned word) const { return load(words_[word]) / seal(1); }

  /// The caller is the only one to set these, as it is for `collectives`.
  void set_traffic(int peer, bool is_recv, Word count, std::uint32_t tags);
  void count_transfer(int peer, bool is_recv, Word sequence, std::uint32_t tag);

  /// Once.
  void set_failure(rw_status status, std::int32_t lost_rank, std::string_view text);

  [[nodiscard]] Word* words() const { return words_; }

 private:
  static Word identity_words(const Member& member);
  [[nodiscard]] Word* lane(int peer, bool is_recv) const {
    return peers_ + section::words_a_peer * static_cast<Word>(peer) + (is_recv ? 2 : 0);
  }

  Word* words_ = nullptr;
  Word* peers_ = nullptr;
};

class Image {
 public:
  /// Writes the header, from the part of `identity` that comes before its members.
  Image(Word* words, const Layout& layout, const History& identity, unsigned flags);

  [[nodiscard]] const Layout& layout() const { return layout_; }

  void set(unsigned header_word, Word value) { publish(words_[header_word], seal(value)); }
  void raise_whole_from(Word index);
  /// Safe in a signal handler.
  static void set_ending(Word* words, const Ending& ending);

  /// 0 if there is no room. Calls must not overlap.
  TextId add_text(std::string_view text);
  static Word words_for_text(std::string_view text) {
    return 2 + words_for_bytes(std::min<Word>(text.size(), limits::text_bytes));
  }

  /// Their position plus 1, or 0 if they have more than `most_words` or are too long to encode.
  Word add_lists(const Lists& lists, Word most_words);

  /// Calls must not overlap. The memory must reach to `end_after_section(words)`.
  Word* add_section(Word words);
  [[nodiscard]] Word end_after_section(Word words) const;

  [[nodiscard]] Word* slot_of(Word index) const {
    return ring_ + (index & slot_mask_) * slot::words;
  }

  /// `describe` gives the `EventFields`, late, so that they need not be held. Gives the stamp.
  template <class Describe>
  static Word write_event(Word* words, Word index, Describe describe, unsigned outcome) {
    const Word bare_stamp = slot::stamp(index, 0);
    store(words[0], bare_stamp + seal(slot::writing));
    std::atomic_signal_fence(std::memory_order_seq_cst);  // a kill must find the stamp written
    const slot::Fields fields = describe().packed();
    Word sum = index + 1;
#pragma GCC unroll 10
    for (std::size_t i = 0; i < fields.size(); ++i) {
      sum = checksum_with(sum, fields[i]);
      store(words[1 + i], fields[i]);
    }
    store(words[slot::words - 1], sum);
    const Word stamp = bare_stamp + seal(outcome);
    publish(words[0], stamp);
    return stamp;
  }

  [[nodiscard]] Word* wait_slot(Word place) const {
    return words_ + Layout::waits + place * wait_slot::words;
  }
  /// All but the stamp.
  static void write_wait(Word* words, const WaitFields& wait);

 private:
  Word* words_;
  Word* ring_;
  Word slot_mask_;
  Layout layout_;
  Word texts_used_ = 0;
  Word near_used_ = 0;
  Word far_used_ = 0;
};

}  // namespace rw::record
