#include "record/image.hpp"

namespace rw::record {
namespace {

constexpr Word half(std::int32_t low, std::int32_t high) {
  return halves(static_cast<std::uint32_t>(low), static_cast<std::uint32_t>(high));
}

std::string_view cut(std::string_view text, Word most = limits::text_bytes) {
  return text.substr(0, most);
}

}  // namespace

Word Section::identity_words(const Member& member) {
  return 6 + Image::words_for_text(member.group.name) + (member.group.world_ranks.size() + 1) / 2;
}

void Section::describe(const Member& member, std::uint32_t serial, bool is_direct, TextId file,
                       TextId backend) {
  const GroupIdentity& group = member.group;
  const unsigned flags = (member.checks ? section::checks : 0) | (is_direct ? section::direct : 0) |
                         (group.world_ranks.empty() ? 0 : section::lists_ranks);
  EntryWriter entry(words_, section::identity);
  entry.put(halves(serial, flags));
  entry.put(group.id);
  entry.put(half(group.size, member.rank));
  entry.put(halves(static_cast<std::uint32_t>(member.device), member.opened_at.line));
  entry.put(static_cast<Word>(member.timeout_ns));
  entry.put(halves(file, backend));
  entry.put_text(cut(group.name));
  entry.put_bytes({reinterpret_cast<const char*>(group.world_ranks.data()),
                   group.world_ranks.size() * sizeof(std::int32_t)});
  entry.finish();
  set(section::state, section::open);
}

void Section::set_traffic(int peer, bool is_recv, Word count, std::uint32_t tags) {
  Word* words = lane(peer, is_recv);
  publish(words[1], section::tags_word(count, tags));
  publish(words[0], seal(count));
}

void Section::count_transfer(int peer, bool is_recv, Word sequence, std::uint32_t tag) {
  const std::uint32_t tags = low_half(load(lane(peer, is_recv)[1]) / seal(1) >> 16);
  set_traffic(peer, is_recv, sequence + 1, tags + tag_digest(tag));
}

void Section::set_failure(rw_status status, std::int32_t lost_rank, std::string_view text) {
  EntryWriter entry(words_, section::failure_text);
  entry.put_text(cut(text, section::failure_text_bytes));
  entry.finish();
  set(section::failure, static_cast<Word>(lost_rank + 1) << 8 | static_cast<std::uint8_t>(status));
}

Image::Image(Word* words, const Layout& layout, const History& identity, unsigned flags)
    : words_(words), ring_(words + layout.ring()), slot_mask_(layout.slots - 1), layout_(layout) {
  EntryWriter entry(words_, 2);
  entry.put(identity.job);
  entry.put(half(identity.job_size, identity.rank));
  entry.put(identity.process);
  entry.put(static_cast<Word>(identity.started_ns));
  entry.put(halves(static_cast<std::uint32_t>(identity.pid), flags));
  for (const Word size : {layout.text_words, layout.near_words, layout.slots, layout.list_words}) {
    entry.put(size);
  }
  entry.put_text(cut(identity.host, header::host_bytes));
  entry.finish();
  store(words_[1], header::version);
  publish(words_[0], header::magic);
}

void Image::raise_whole_from(Word index) {
  Word& word = words_[header::whole_from];
  Word seen = load(word);
  while (seen < seal(index) && !__atomic_compare_exchange_n(&word, &seen, seal(index), true,
                                                            __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
}

void Image::set_ending(Word* words, const Ending& ending) {
  store(words[header::ending_time], seal(static_cast<Word>(ending.time_ns) / 1000));
  publish(words[header::ending], seal(Word{static_cast<std::uint32_t>(ending.code)} << 8 |
                                      static_cast<Word>(ending.kind)));
}

TextId Image::add_text(std::string_view text) {
  const Word position = texts_used_;
  if (text.empty() || position + words_for_text(text) > layout_.text_words) return 0;
  texts_used_ += words_for_text(text);
  EntryWriter entry(words_ + Layout::texts, position);
  entry.put_text(cut(text));
  entry.finish();
  return static_cast<TextId>(position + 1);
}

Word Image::add_lists(const Lists& lists, Word most_words) {
  const Word words = lists.words();
  const Word longest = lists.input_counts.size() | lists.output_counts.size() |
                       lists.members.size() | lists.label.size();
  if (words > most_words || longest > limits::list_length) return 0;
  const Word position =
      __atomic_fetch_add(&words_[header::lists_written], seal(words), __ATOMIC_ACQ_REL) / seal(1);
  EntryWriter entry(words_ + layout_.lists(), position, layout_.list_words - 1);
  entry.put(lists.shape.size() | lists.input_counts.size() << 8 | lists.output_counts.size() << 22 |
            lists.members.size() << 36 | lists.label.size() << 50);
  entry.put(lists.opaque_size);
  for (const std::int64_t extent : lists.shape) entry.put(static_cast<Word>(extent));
  for (const Word count : lists.input_counts) entry.put(count);
  for (const Word count : lists.output_counts) entry.put(count);
  for (const std::int64_t member : lists.members) entry.put(static_cast<Word>(member));
  entry.put_bytes(lists.label);
  entry.finish();
  return position + 1;
}

Word Image::end_after_section(Word words) const {
  const bool fits_near = near_used_ + words <= layout_.near_words;
  return layout_.far_groups() + far_used_ + (fits_near ? 0 : words);
}

Word* Image::add_section(Word words) {
  const bool fits_near = near_used_ + words <= layout_.near_words;
  Word& used = fits_near ? near_used_ : far_used_;
  Word* added = words_ + (fits_near ? layout_.near_groups() : layout_.far_groups()) + used;
  store(added[section::size], seal(words));
  used += words;
  set(fits_near ? header::near_used : header::far_used, used);
  return added;
}

void Image::write_wait(Word* words, const WaitFields& wait) {
  EntryWriter entry(words, 1);
  entry.put(halves(wait.member, wait.thread));
  entry.put(halves(
      static_cast<unsigned>(wait.kind) | (wait.abridged ? 1U << 8 : 0) | unsigned{wait.file} << 16,
      wait.line));
  entry.put(wait.stream_or_batch);
  entry.put(wait.lists);
  entry.put(wait.after);
  entry.put(static_cast<Word>(wait.timeout_ns));
  entry.finish();
}

}  // namespace rw::record
