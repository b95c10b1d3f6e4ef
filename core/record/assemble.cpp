// The order of reading is what makes a running writer's history true: the ending and the waits,
// then the groups and their counts, then the events from the newest back, and the waits again.
#include "record/assemble.hpp"

#include <fmt/format.h>

#include <map>
#include <unordered_set>

#include "record/soundness.hpp"
#include "record/view.hpp"

namespace rw::record {
namespace {

Traffic& traffic_with(Member& member, int peer) {
  const auto is_before = [](const Traffic& traffic, int other) { return traffic.peer < other; };
  auto found = std::lower_bound(member.traffic.begin(), member.traffic.end(), peer, is_before);
  if (found == member.traffic.end() || found->peer != peer) {
    found = member.traffic.insert(found, Traffic{peer});
  }
  return *found;
}

class Assembly {
 public:
  Assembly(std::span<const Word> words, Header header, Writer writer, Word from)
      : view_(words, header.layout),
        size_(words.size()),
        layout_(header.layout),
        flags_(header.flags),
        from_(from),
        history_(std::move(header.identity)),
        is_moving_((writer == Writer::running || (flags_ & header::is_unlocked) != 0) &&
                   (flags_ & header::is_copy) == 0) {}

  Reading run() {
    read_ending();
    read_waits();
    read_members();
    copy_ring();
    confirm_waits();
    decode_events();
    follow_sequences();
    if (view_.has_bad_references()) note("names or lists");
    std::string found = problem();
    history_.damaged = !found.empty();
    return {std::move(history_), std::move(found)};
  }

  /// Whether it met the events of a group that was opened while it read.
  [[nodiscard]] bool was_overtaken() const { return was_overtaken_; }

 private:
  struct WaitRead {
    Word position;
    Word stamp;
    Wait wait;
  };

  void note(const char* part) {
    if (std::find(corrupt_.begin(), corrupt_.end(), part) == corrupt_.end()) {
      corrupt_.emplace_back(part);
    }
  }

  Word header_word(unsigned word) {
    const std::optional<Word> value = view_.sealed(word);
    if (!value) note("header");
    return value.value_or(0);
  }

  [[nodiscard]] std::string problem() const {
    // A running writer may have added a group beyond what was mapped for reading.
    if (size_ < layout_.far_groups() + (is_moving_ ? 0 : far_used_)) {
      return fmt::format("is truncated: it has {} of {} bytes", 8 * size_,
                         8 * (layout_.far_groups() + far_used_));
    }
    if (!corrupt_.empty()) return fmt::format("is corrupt in its {}", fmt::join(corrupt_, ", "));
    return (flags_ & header::is_damaged) != 0 ? "is a copy of a damaged record" : "";
  }

  void read_ending() {
    const Word ending = header_word(header::ending);
    Ending& read = history_.ending;
    read = {static_cast<Ending::Kind>(bits(ending, 0, 8)),
            static_cast<std::int32_t>(bits(ending, 8, 32)),
            static_cast<std::int64_t>(header_word(header::ending_time) * 1000)};
    if (!is_sound(read)) {
      note("header");
      read = {};
    }
    // Without a lock to go by, only its last word shows that the writer has gone.
    if (read.kind == Ending::Kind::exited && (flags_ & header::is_unlocked) != 0)
      is_moving_ = false;
    const bool is_known = corrupt_.empty() && !is_moving_ && (flags_ & header::is_copy) == 0;
    if (read.kind == Ending::Kind::running && is_known) read.kind = Ending::Kind::vanished;
  }

  void read_waits() {
    for (Word place = 0; place < wait_slot::count; ++place) {
      const Word position = Layout::waits + place * wait_slot::words;
      const std::optional<Word> stamp = view_.sealed(position);
      const unsigned state = stamp ? bits(*stamp, 0, 8) : 0xFF;
      if (state < wait_slot::blocked) continue;
      std::optional<Wait> wait;
      if (state <= wait_slot::failed) {
        wait = view_.wait(place, static_cast<Wait::State>(state - wait_slot::blocked));
      }
      if (wait) {
        waits_.push_back({position, *stamp, std::move(*wait)});
      } else if (!is_moving_) {
        note("waits");
      }
    }
  }

  void read_sections(Word position, Word used, std::map<std::uint32_t, SectionRead>& sections) {
    for (const Word end = position + used; position < end;) {
      const std::optional<Word> size = view_.sealed(position + section::size);
      if (!size || *size <= section::identity || *size > end - position) {
        return miss_group();
      }
      const std::optional<Word> state = view_.sealed(position + section::state);
      if (state != section::unused) {
        std::optional<SectionRead> read;
        if (state && *state <= section::closed) {
          read = view_.section(position, *size, *state == section::closed);
        }
        if (!read || !is_sound(read->member, history_) ||
            !sections.emplace(read->serial, std::move(*read)).second) {
          miss_group();
        }
      }
      position += *size;
    }
  }

  void miss_group() {
    note("groups");
    was_overtaken_ = is_moving_;
  }

  void read_members() {
    std::map<std::uint32_t, SectionRead> sections;
    read_sections(layout_.near_groups(),
                  std::min(header_word(header::near_used), layout_.near_words), sections);
    far_used_ = std::min(header_word(header::far_used), limits::file_bytes / 8);
    read_sections(layout_.far_groups(), far_used_, sections);
    std::unordered_set<std::uint64_t> ids;
    for (auto& [serial, read] : sections) {
      if (!ids.insert(read.member.group.id).second) {
        note("groups");
        continue;
      }
      member_of_serial_[serial] = static_cast<std::uint32_t>(history_.members.size());
      if (read.starting) starting_.insert(*read.starting);
      history_.members.push_back(std::move(read.member));
    }
  }

  // Those that a truncated file still has.
  [[nodiscard]] Word slots_present() const {
    return std::min(layout_.slots, (size_ - std::min(size_, layout_.ring())) / slot::words);
  }

  [[nodiscard]] Word find_head() const {
    Word head = 0;
    for (Word place = 0; place < slots_present(); ++place) {
      const Word stamp = view_.sealed(view_.slot_position(place)).value_or(0);
      const bool belongs = (stamp >> 8 & (layout_.slots - 1)) == place;
      if (stamp != 0 && belongs) head = std::max(head, (stamp >> 8) + 1);
    }
    return head;
  }

  void copy_ring() {
    const Word head = find_head();
    Word& whole_from = history_.whole_from;
    whole_from = head - std::min(head, layout_.slots);
    for (Word back = 1; back <= slots_present(); ++back) {
      // The newest first. A truncated ring has no writer, so its order does not matter.
      const Word place =
          slots_present() < layout_.slots ? back - 1 : (head - back) & (layout_.slots - 1);
      const std::optional<Word> stamp = view_.sealed(view_.slot_position(place));
      if (stamp == 0 && (is_moving_ || head <= layout_.slots + place)) continue;  // not yet used
      const Word index = stamp.value_or(0) >> 8;
      const unsigned outcome = bits(stamp.value_or(0), 0, 8);
      const bool is_known = outcome == slot::writing || outcome == slot::pending ||
                            outcome == slot::done || (outcome & slot::failed) != 0;
      if (!is_known || (index & (layout_.slots - 1)) != place) {
        note("calls");
      } else if (index >= head) {
        if (back <= head) whole_from = std::max(whole_from, head - back + 1);  // lapped just now
      } else if (outcome != slot::writing && (outcome != slot::done || index >= from_)) {
        if (const std::optional<RawEvent> raw = view_.raw_event(index, outcome)) {
          raws_.push_back(*raw);
        } else if (is_moving_) {
          whole_from = std::max(whole_from, index + 1);
        } else {
          note("calls");
        }
      }
    }
    whole_from = std::max(whole_from, header_word(header::whole_from));
    std::sort(raws_.begin(), raws_.end(),
              [](const RawEvent& a, const RawEvent& b) { return a.index < b.index; });
  }

  bool take_member(std::uint32_t& serial) const {
    const auto found = member_of_serial_.find(serial);
    if (found == member_of_serial_.end()) return false;
    serial = found->second;
    return true;
  }

  void confirm_waits() {
    std::unordered_set<Word> unfinished;
    for (const RawEvent& raw : raws_) {
      if (raw.is_call() && raw.outcome != slot::done) unfinished.insert(raw.batch());
    }
    const auto is_unfinished = [&](Word batch) { return unfinished.contains(batch); };
    for (auto& [position, stamp, wait] : waits_) {
      const bool matters = wait.state == Wait::State::blocked || wait.kind == Wait::Kind::stream ||
                           std::any_of(wait.batches.begin(), wait.batches.end(), is_unfinished);
      if (!matters || view_.sealed(position) != stamp || !take_member(wait.member)) continue;
      if (is_sound(wait, history_)) {
        history_.waits.push_back(std::move(wait));
      } else {
        note("waits");
      }
    }
  }

  void decode_events() {
    history_.events.reserve(raws_.size());
    for (const RawEvent& raw : raws_) {
      const bool is_recent = raw.index >= history_.whole_from;
      const bool is_starting = raw.outcome == slot::pending && starting_.contains(raw.index);
      if (raw.outcome == slot::done && !is_recent) continue;
      if (raw.index < from_ && !is_starting) continue;
      Event event = view_.event(raw);
      if (!take_member(event.member)) {
        if (is_recent) miss_group();  // or else it was closed long ago
      } else if (!is_sound(event, history_)) {
        note("calls");
      } else {
        if (is_starting) add_start(event);
        if (raw.index >= from_) history_.events.push_back(std::move(event));
      }
    }
  }

  void add_start(const Event& event) {
    const auto is_its_thread = [&](const Wait& wait) {
      return wait.state == Wait::State::blocked && wait.thread == event.thread;
    };
    if (std::any_of(history_.waits.begin(), history_.waits.end(), is_its_thread)) return;
    Wait& wait = history_.waits.emplace_back();
    wait.kind = Wait::Kind::start;
    wait.thread = event.thread;
    wait.member = event.member;
    wait.batches = {event.batch};
    wait.after = raws_.back().index + 1;
    wait.site = event.call.site;
  }

  // An event is written before its count, so the counts may be behind. And a page of zeros passes
  // every other check, but leaves a gap in the sequences.
  void follow_sequences() {
    std::map<std::tuple<std::uint32_t, rw_op_kind, int>, Word> next_of_lane;
    Word after_gap = 0;
    const bool has_all = history_.whole_from == 0 && from_ == 0;
    for (const Event& event : history_.events) {
      if (event.kind != Event::Kind::call) continue;
      const Call& call = event.call;
      Member& member = history_.members[event.member];
      if (is_transfer(call.kind)) {
        Traffic& traffic = traffic_with(member, call.peer);
        const bool sends = call.kind == RW_OP_SEND;
        std::uint64_t& count = sends ? traffic.sends : traffic.recvs;
        if (event.sequence >= count) {
          (sends ? traffic.send_tags : traffic.recv_tags) += tag_digest(call.tag);
          count = event.sequence + 1;
        }
      } else {
        member.collectives = std::max(member.collectives, event.sequence + 1);
      }
      if (event.index < history_.whole_from) continue;
      const auto lane = is_transfer(call.kind) ? std::tuple(event.member, call.kind, call.peer)
                                               : std::tuple(event.member, 0, 0);
      Word& next = next_of_lane.try_emplace(lane, has_all ? 0 : event.sequence).first->second;
      if (event.sequence != next) after_gap = event.index + 1;
      next = event.sequence + 1;
    }
    if (is_moving_) return forget_before(after_gap);
    if (after_gap != 0 || lacks_latest(next_of_lane, has_all)) note("calls");
  }

  template <class Lanes>
  [[nodiscard]] bool lacks_latest(const Lanes& next_of_lane, bool has_all) const {
    for (std::uint32_t at = 0; at < history_.members.size(); ++at) {
      const auto lacks = [&](rw_op_kind kind, int peer, Word count) {
        const auto found = next_of_lane.find({at, kind, peer});
        return found == next_of_lane.end() ? has_all && count > 0 : found->second < count;
      };
      if (lacks(0, 0, history_.members[at].collectives)) return true;
      for (const Traffic& traffic : history_.members[at].traffic) {
        if (lacks(RW_OP_SEND, traffic.peer, traffic.sends) ||
            lacks(RW_OP_RECV, traffic.peer, traffic.recvs)) {
          return true;
        }
      }
    }
    return false;
  }

  void forget_before(Word index) {
    if (index <= history_.whole_from) return;
    history_.whole_from = index;
    std::erase_if(history_.events, [&](const Event& event) {
      return event.index < index && event.state == Event::State::done;
    });
  }

  View view_;
  Word size_;
  Layout layout_;
  unsigned flags_;
  Word from_;
  History history_;
  bool is_moving_;
  bool was_overtaken_ = false;
  Word far_used_ = 0;
  std::vector<WaitRead> waits_;
  std::vector<RawEvent> raws_;
  std::unordered_map<std::uint32_t, std::uint32_t> member_of_serial_;
  std::unordered_set<Word> starting_;
  std::vector<std::string_view> corrupt_;
};

}  // namespace

Reading assemble(std::span<const Word> words, Writer writer, Word from) {
  Reading reading;
  const std::optional<Header> header = read_header(words, reading.problem);
  for (int tries = 0; header && tries < 4; ++tries) {
    Assembly assembly(words, *header, writer, from);
    reading = assembly.run();
    if (!assembly.was_overtaken()) break;
  }
  return reading;
}

}  // namespace rw::record
