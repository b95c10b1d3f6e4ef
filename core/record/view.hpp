// Reads the parts of a record, one at a time. Its writer may be running.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "record/format.hpp"
#include "record/history.hpp"

namespace rw::record {

struct Header {
  History identity;  // up to its members
  Layout layout;
  unsigned flags = 0;
};

/// Nothing, with the reason in `problem`, unless `words` begin with a header of this version.
std::optional<Header> read_header(std::span<const Word> words, std::string& problem);

struct SectionRead {
  Member member;
  std::uint32_t serial = 0;
  std::optional<Word> starting;  // the event that a direct plugin is being given
};

/// A slot of the ring, copied but not yet decoded.
struct RawEvent {
  Word index = 0;
  unsigned outcome = 0;
  slot::Fields fields{};

  [[nodiscard]] Word batch() const { return fields[3]; }
  [[nodiscard]] bool is_call() const { return bits(fields[6], 28, 4) == 0; }
};

class View {
 public:
  /// `words` may be fewer than the layout has.
  View(std::span<const Word> words, const Layout& layout);

  /// Nothing if the word is corrupt or beyond the end.
  [[nodiscard]] std::optional<Word> sealed(Word position) const;

  [[nodiscard]] Word slot_position(Word index) const {
    return layout_.ring() + (index & (layout_.slots - 1)) * slot::words;
  }

  // These give nothing for a part that fails its checks. Members are given by serial number.
  [[nodiscard]] std::optional<RawEvent> raw_event(Word index, unsigned outcome) const;
  Event event(const RawEvent& raw);
  std::optional<SectionRead> section(Word position, Word size, bool is_closed);
  std::optional<Wait> wait(Word place, Wait::State state);

  /// Whether a text or a list that the parts so far refer to was corrupt.
  [[nodiscard]] bool has_bad_references() const { return has_bad_references_; }

 private:
  struct ListsRead {
    std::shared_ptr<const CallLists> lists;
    Word opaque_size = 0;
  };

  [[nodiscard]] std::span<const Word> area(Word position, Word size) const;
  /// Clears `found` if there is a text and it cannot be read.
  const char* text(Word id, bool& found);
  std::optional<ListsRead> lists(Word reference);
  std::optional<ListsRead> packed_shape(Word packed);
  std::shared_ptr<const CallLists> share(CallLists lists, Word hash);
  bool read_traffic(Word position, Member& member) const;

  std::span<const Word> words_;
  Layout layout_;
  std::unordered_map<Word, const char*> texts_;
  std::array<std::shared_ptr<const CallLists>, 64> recent_lists_;  // for equal ones to share
  // Sound references never overlap, so a record gives no more than it holds.
  Word text_budget_;
  Word list_budget_;
  bool has_bad_references_ = false;
};

}  // namespace rw::record
