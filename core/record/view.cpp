#include "record/view.hpp"

#include <fmt/core.h>

#include "record/soundness.hpp"

namespace rw::record {
namespace {

std::int32_t as_signed(std::uint32_t half) { return static_cast<std::int32_t>(half); }

bool is_sound(const Layout& layout) {
  constexpr Word most = limits::file_bytes / 8;
  return layout.text_words <= limits::text_words && layout.near_words <= most &&
         std::has_single_bit(layout.slots) && layout.slots <= limits::slots &&
         std::has_single_bit(layout.list_words) && layout.list_words <= most;
}

template <class T, std::size_t Inline>
void read_list(EntryReader& entry, SmallVector<T, Inline>& list, Word length, Word& hash) {
  list.resize(length);
  for (T& value : list) {
    value = static_cast<T>(entry.get());
    hash = checksum_with(hash, static_cast<Word>(value));
  }
}

}  // namespace

std::optional<Header> read_header(std::span<const Word> words, std::string& problem) {
  const auto refuse = [&](std::string reason) {
    problem = std::move(reason);
    return std::nullopt;
  };
  if (words.empty() || load(words[0]) == 0) return refuse("is empty");
  if (load(words[0]) != header::magic) return refuse("is not a Rankwise record");
  if (words.size() > 1 && load(words[1]) > header::version) {
    return refuse(fmt::format("is of format {}, and this Rankwise reads format {}; upgrade it",
                              load(words[1]), header::version));
  }
  if (words.size() < header::words) return refuse("is truncated within its header");

  Header read;
  History& identity = read.identity;
  EntryReader entry(words.first(header::whole_from), 2);
  identity.job = entry.get();
  const Word place = entry.get();
  identity.job_size = as_signed(low_half(place));
  identity.rank = as_signed(high_half(place));
  identity.process = entry.get();
  identity.started_ns = static_cast<std::int64_t>(entry.get());
  const Word pid_and_flags = entry.get();
  identity.pid = as_signed(low_half(pid_and_flags));
  read.flags = high_half(pid_and_flags);
  read.layout = {entry.get(), entry.get(), entry.get(), entry.get()};
  identity.host = entry.get_text();
  if (!entry.is_sound() || load(words[1]) == 0) return refuse("has a corrupt header");
  if (!is_sound(read.layout) || !has_sound_identity(identity)) {
    return refuse(fmt::format("is past the limits of {} ranks and {} calls a rank", limits::ranks,
                              limits::slots));
  }
  return read;
}

View::View(std::span<const Word> words, const Layout& layout)
    : words_(words),
      layout_(layout),
      text_budget_(area(Layout::texts, layout.text_words).size()),
      list_budget_(2 * area(layout.lists(), layout.list_words).size()) {}

std::span<const Word> View::area(Word position, Word size) const {
  if (position >= words_.size()) return {};
  return words_.subspan(position, std::min<Word>(size, words_.size() - position));
}

std::optional<Word> View::sealed(Word position) const {
  return position < words_.size() ? unseal(load(words_[position])) : std::nullopt;
}

const char* View::text(Word id, bool& found) {
  if (id == 0) return nullptr;
  const auto [known, is_new] = texts_.try_emplace(id, nullptr);
  if (is_new && text_budget_ > 0) {
    EntryReader entry(area(Layout::texts, layout_.text_words), id - 1);
    const std::string read = entry.get_text();
    if (entry.is_sound()) {
      text_budget_ -= std::min(text_budget_, entry.position() - (id - 1));
      known->second = intern(read);
    }
  }
  if (known->second == nullptr) {
    found = false;
    has_bad_references_ = true;
  }
  return known->second;
}

std::shared_ptr<const CallLists> View::share(CallLists lists, Word hash) {
  auto& recent = recent_lists_[scramble(hash) % recent_lists_.size()];
  if (!recent || !(*recent == lists)) recent = std::make_shared<const CallLists>(std::move(lists));
  return recent;
}

std::optional<View::ListsRead> View::packed_shape(Word packed) {
  const unsigned extents = bits(packed, 60, 3);
  if (extents == 0 || extents >= slot::extent_bits.size()) return std::nullopt;
  const int width = slot::extent_bits[extents];
  CallLists read;
  for (int shift = 60 - width; shift >= 0; shift -= width) {
    read.shape.push_back(static_cast<std::int64_t>(packed >> shift & ((Word{1} << width) - 1)));
  }
  return ListsRead{share(std::move(read), packed)};
}

std::optional<View::ListsRead> View::lists(Word reference) {
  const Word position = reference - 1;
  const auto is_overwritten = [&] {
    const std::optional<Word> written = sealed(header::lists_written);
    return written && *written > position && *written - position > layout_.list_words;
  };
  if (is_overwritten()) return std::nullopt;

  EntryReader entry(area(layout_.lists(), layout_.list_words), position, layout_.list_words - 1);
  const Word lengths = entry.get();
  const Word opaque_size = entry.get();
  const std::array<Word, 5> length{bits(lengths, 0, 8), bits(lengths, 8, 14), bits(lengths, 22, 14),
                                   bits(lengths, 36, 14), bits(lengths, 50, 14)};
  const Word words = length[0] + length[1] + length[2] + length[3] + words_for_bytes(length[4]);
  if (words <= list_budget_) {
    list_budget_ -= words;
    CallLists read;
    Word hash = lengths;
    read_list(entry, read.shape, length[0], hash);
    read_list(entry, read.input_counts, length[1], hash);
    read_list(entry, read.output_counts, length[2], hash);
    read_list(entry, read.members, length[3], hash);
    const std::string label = entry.get_bytes(length[4]);
    read.label.append(label.data(), label.data() + label.size());
    if (entry.is_sound()) {
      if (lengths == 0) return ListsRead{nullptr, opaque_size};
      return ListsRead{share(std::move(read), hash), opaque_size};
    }
  }
  has_bad_references_ = has_bad_references_ || !is_overwritten();
  return std::nullopt;
}

std::optional<RawEvent> View::raw_event(Word index, unsigned outcome) const {
  const std::span<const Word> words = area(slot_position(index), slot::words);
  if (words.size() < slot::words) return std::nullopt;
  RawEvent raw{index, outcome, {}};
  Word sum = index + 1;
  for (std::size_t i = 0; i < raw.fields.size(); ++i) {
    raw.fields[i] = load(words[1 + i]);
    sum = checksum_with(sum, raw.fields[i]);
  }
  return load(words.back()) == sum ? std::optional(raw) : std::nullopt;
}

Event View::event(const RawEvent& raw) {
  const auto& [sequence, number, count, batch, stream, who, what, peer_and_tag, texts, reference] =
      raw.fields;
  Event event;
  event.index = raw.index;
  event.kind = static_cast<Event::Kind>(bits(what, 28, 4));
  if ((raw.outcome & slot::failed) != 0) {
    event.state = Event::State::failed;
    event.failure = as_signed(bits(raw.outcome, 0, 6));
  } else if (raw.outcome == slot::done) {
    event.state = Event::State::done;
  }
  event.member = low_half(who);
  event.thread = high_half(who);
  event.sequence = sequence;
  event.batch = batch;
  event.stream = stream;

  Call& call = event.call;
  bool has_file = true;
  call.site = {text(bits(texts, 0, 16), has_file), high_half(what)};
  if (event.kind != Event::Kind::call) return event;
  call.kind = as_signed(bits(what, 0, 8));
  call.type.dtype = as_signed(bits(what, 8, 8));
  call.type.size = dtype_size(call.type.dtype);
  call.reduce = as_signed(bits(what, 16, 8));
  call.bookkeeping = (bits(what, 24, 4) & slot::bookkeeping) != 0;
  call.peer = as_signed(low_half(peer_and_tag));
  call.tag = high_half(peer_and_tag);
  call.number = number;
  call.count = count;
  bool is_whole = (bits(what, 24, 4) & slot::abridged) == 0;
  call.user_name = text(bits(texts, 16, 16), is_whole);
  call.via = text(bits(texts, 32, 16), has_file);
  call.type.name = text(bits(texts, 48, 16), is_whole);
  if (reference != 0) {
    const bool is_packed = (reference & slot::has_shape) != 0;
    if (std::optional<ListsRead> read = is_packed ? packed_shape(reference) : lists(reference)) {
      call.lists = std::move(read->lists);
      if (call.type.dtype == RW_OPAQUE) call.type.size = read->opaque_size;
    } else {
      is_whole = false;
    }
  }
  event.abridged = !is_whole;
  return event;
}

bool View::read_traffic(Word position, Member& member) const {
  const auto read_lane = [&](Word at, std::uint64_t& count, std::uint32_t& tags) {
    std::optional<Word> before;
    std::optional<Word> sum;
    // The writer would have to count 65,536 transfers during each try.
    for (int tries = 0; tries < 8; ++tries) {
      before = sealed(at);
      sum = sealed(at + 1);
      const std::optional<Word> after = sealed(at);
      if (!before || !sum || !after) return false;
      if (*after - *before < 0xFFFF) break;
    }
    count = *before + ((*sum - *before) & 0xFFFF);
    tags = low_half(*sum >> 16);
    return true;
  };
  for (int peer = 0; peer < member.group.size; ++peer, position += section::words_a_peer) {
    Traffic traffic{peer};
    if (!read_lane(position, traffic.sends, traffic.send_tags) ||
        !read_lane(position + 2, traffic.recvs, traffic.recv_tags)) {
      return false;
    }
    if (traffic.sends > 0 || traffic.recvs > 0) member.traffic.push_back(traffic);
  }
  return true;
}

std::optional<SectionRead> View::section(Word position, Word size, bool is_closed) {
  const std::span<const Word> words = area(position, size);
  SectionRead read;
  Member& member = read.member;
  member.closed = is_closed;
  EntryReader entry(words, section::identity);
  const Word serial_and_flags = entry.get();
  read.serial = low_half(serial_and_flags);
  const unsigned flags = high_half(serial_and_flags);
  member.checks = (flags & section::checks) != 0;
  member.group.id = entry.get();
  const Word place = entry.get();
  const Word ranks = low_half(place);
  if (ranks > words.size() / section::words_a_peer) return std::nullopt;
  member.group.size = as_signed(low_half(place));
  member.rank = as_signed(high_half(place));
  const Word device_and_line = entry.get();
  member.device = as_signed(low_half(device_and_line));
  member.timeout_ns = static_cast<std::int64_t>(entry.get());
  const Word texts = entry.get();
  member.group.name = entry.get_text();
  if ((flags & section::lists_ranks) != 0 && ranks > 0) {
    const std::string bytes = entry.get_bytes(ranks * sizeof(std::int32_t));
    member.group.world_ranks.resize(ranks);
    std::memcpy(member.group.world_ranks.data(), bytes.data(), bytes.size());
  }
  if (!entry.is_sound() || entry.position() + ranks * section::words_a_peer > words.size()) {
    return std::nullopt;
  }
  bool found = true;
  member.opened_at = {text(bits(texts, 0, 16), found), high_half(device_and_line)};
  member.backend = or_empty(text(bits(texts, 32, 16), found));

  const std::optional<Word> starting = sealed(position + section::starting);
  const std::optional<Word> failure = sealed(position + section::failure);
  const std::optional<Word> collectives = sealed(position + section::collectives);
  if (!starting || !failure || !collectives || !read_traffic(position + entry.position(), member)) {
    return std::nullopt;
  }
  if (*starting != 0 && (flags & section::direct) != 0) read.starting = *starting >> 8;
  member.collectives = *collectives;
  member.failure = as_signed(bits(*failure, 0, 8));
  member.lost_rank = as_signed(bits(*failure, 8, 31)) - 1;
  if (*failure != 0) {
    EntryReader words_of_failure(words.first(section::identity), section::failure_text);
    member.failure_text = words_of_failure.get_text();
    if (!words_of_failure.is_sound()) {
      member.failure_text.clear();
      has_bad_references_ = true;
    }
  }
  return read;
}

std::optional<Wait> View::wait(Word place, Wait::State state) {
  EntryReader entry(area(Layout::waits + place * wait_slot::words, wait_slot::words), 1);
  const Word who = entry.get();
  const Word what = entry.get();
  const Word stream_or_batch = entry.get();
  const Word reference = entry.get();
  Wait wait;
  wait.after = entry.get();
  wait.timeout_ns = static_cast<std::int64_t>(entry.get());
  if (!entry.is_sound()) return std::nullopt;
  wait.kind = static_cast<Wait::Kind>(bits(what, 0, 8));
  wait.state = state;
  wait.abridged = bits(what, 8, 1) != 0;
  wait.member = low_half(who);
  wait.thread = high_half(who);
  bool has_file = true;
  wait.site = {text(bits(what, 16, 16), has_file), high_half(what)};
  if (wait.kind == Wait::Kind::stream) {
    wait.stream = stream_or_batch;
  } else if (reference == 0) {
    wait.batches = {stream_or_batch};
  } else if (const std::optional<ListsRead> read = lists(reference); read && read->lists) {
    wait.batches.assign(read->lists->input_counts.begin(), read->lists->input_counts.end());
  } else {
    wait.batches = {stream_or_batch};
    wait.abridged = true;
  }
  return wait;
}

}  // namespace rw::record
