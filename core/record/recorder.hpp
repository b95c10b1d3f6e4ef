#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "platform/lasting_memory.hpp"
#include "record/image.hpp"
#include "record/log.hpp"
#include "record/source.hpp"

namespace rw::record {

/// One rank's record. Any number of threads write to it, and none waits for a reader.
class Recorder final : public Source {
 public:
  /// Keeps it in a file of `folder` unless that is empty. If that fails, it warns and uses memory.
  Recorder(History identity, Word slots, const std::string& folder);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  [[nodiscard]] History snapshot(std::uint64_t from) const override;
  [[nodiscard]] std::vector<std::uint64_t> pending() const override;
  void save_soon() override;

  [[nodiscard]] const History& identity() const { return identity_; }
  /// Of its file. Empty if it has none, or one that lacks a part.
  [[nodiscard]] std::string folder() const { return memory_.file_error() == 0 ? folder_ : ""; }
  /// Blocks until the disk has its file. Gives an errno, or 0.
  [[nodiscard]] int flush() const { return memory_.flush(); }

  /// Nothing if there is no room.
  std::optional<std::pair<Section, std::uint32_t>> add_member(const Member& member, bool is_direct);
  /// Nothing will be written to it again.
  void retire(const Section& section);

  /// `describe` gives the `EventFields`.
  template <class Describe>
  Ticket add_event(Describe describe, unsigned outcome) {
    Word index = head_.fetch_add(1, std::memory_order_relaxed);
    if ((load(*image_.slot_of(index)) & slot::held) != 0) [[unlikely]] {
      const std::optional<Word> vacant = skip_held();
      if (!vacant) return {};
      index = *vacant;
    }
    Word* words = image_.slot_of(index);
    const Word stamp = Image::write_event(words, index, describe, outcome);
    // A thread that was held up for a whole lap has written over a newer event.
    if (head_.load(std::memory_order_relaxed) - index > image_.layout().slots) [[unlikely]] {
      note_loss();
    }
    return {words, stamp};
  }

  /// Whether a call that failed may keep its slot for good.
  bool may_keep_failure() { return failures_.fetch_add(1) < image_.layout().slots / 4; }

  WaitTicket add_wait(WaitFields wait, wait_slot::State state);

  /// For a lasting string. 0 for null, or if there is no room.
  TextId id_of(const char* text) {
    if (text == nullptr) return 0;
    const Word entry = known_texts_[first_place_of(text)].load(std::memory_order_acquire);
    return entry >> 16 == reinterpret_cast<Word>(text) ? static_cast<TextId>(entry) : look_up(text);
  }

  /// One call may take a quarter of their ring.
  Word add_lists(const Lists& lists) {
    return image_.add_lists(lists, image_.layout().list_words / 4);
  }

 private:
  struct Retired {
    Word* words;
    Word size;
    Word head;  // at the time
  };

  static constexpr std::size_t known_text_places = 1024;
  static std::size_t first_place_of(const char* text) {
    return reinterpret_cast<Word>(text) * 0x9E3779B97F4A7C15 >> 54;
  }

  Image open_image(const Layout& layout, const std::string& folder);
  [[nodiscard]] std::span<const Word> words() const;
  std::optional<Word> skip_held();
  void note_loss();
  TextId look_up(const char* text);
  Word* find_section(Word size);

  History identity_;
  unsigned generation_;
  std::string folder_;
  LastingMemory memory_;
  Image image_;
  std::atomic<Word> head_ = 0;
  std::atomic<bool> is_clogged_ = false;  // every slot was held at the last look
  std::atomic<Word> failures_ = 0;

  // An address above a text's id, so that a known one takes no lock.
  std::array<std::atomic<Word>, known_text_places> known_texts_{};
  std::mutex texts_mutex_;
  std::unordered_map<std::string_view, TextId> texts_;

  mutable std::mutex sections_mutex_;  // opening a group takes it, and so does a snapshot
  std::uint32_t members_added_ = 0;
  std::deque<Retired> retired_;
};

}  // namespace rw::record
