#include "record/recorder.hpp"

#include <cstdio>

#include "record/assemble.hpp"
#include "record/record_file.hpp"
#include "record/registry.hpp"
#include "support/fork.hpp"
#include "support/settings.hpp"

namespace rw::record {
namespace {

constexpr std::size_t most_group_bytes = 64 << 20;

Layout layout_for(Word slots) {
  return {.text_words = std::clamp<Word>(2 * slots, 1024, limits::text_words),
          .near_words = 2048,
          .slots = slots,
          .list_words = std::max<Word>(8 * slots, 1024)};
}

// The job matters more than its record, and one full disk should not end it.
void warn(const History& identity, std::string_view reason) {
  const std::string line =
      fmt::format("rankwise: rank {} goes on without a whole record in {}, as {}\n", identity.rank,
                  settings::record_dir.name, reason);
  std::fputs(line.c_str(), stderr);
}

// A taken name is left alone, whatever has it.
std::pair<Descriptor, std::string> create_file(const std::string& folder, const History& identity) {
  make_private_folder(folder);
  for (int attempt = 1;; ++attempt) {
    std::string path = record_path(folder, identity, attempt);
    if (Descriptor file = create_private_file(path)) return {std::move(file), std::move(path)};
    if (errno == EEXIST) continue;
    fail(RW_ERROR_SETUP, "{} cannot be created: {}", printable(path), error_text());
  }
}

}  // namespace

Recorder::Recorder(History identity, Word slots, const std::string& folder)
    : identity_(std::move(identity)),
      generation_(fork_generation()),
      memory_(8 * layout_for(slots).far_groups() + most_group_bytes),
      image_(open_image(layout_for(slots), folder)) {}

Recorder::~Recorder() {
  if (generation_ != fork_generation()) return;
  auto* words = static_cast<Word*>(memory_.data());
  if (load(words[header::ending]) == 0) Image::set_ending(words, {Ending::Kind::left, 0, now_ns()});
}

Image Recorder::open_image(const Layout& layout, const std::string& folder) {
  unsigned flags = 0;
  std::string path;
  if (!folder.empty()) {
    try {
      Descriptor file;
      std::tie(file, path) = create_file(folder, identity_);
      if (!memory_.keep_in(std::move(file))) flags |= header::is_unlocked;
      folder_ = folder;
    } catch (const Failure& failure) {
      warn(identity_, failure.what());
    }
  }
  if (!memory_.grow_to(8 * layout.far_groups())) throw std::bad_alloc();
  if (const int error = memory_.file_error()) {
    warn(identity_, fmt::format("{} cannot be written: {}", printable(path), error_text(error)));
    unlink(path.c_str());
  }
  return {static_cast<Word*>(memory_.data()), layout, identity_, flags};
}

std::span<const Word> Recorder::words() const {
  return {static_cast<const Word*>(memory_.data()), memory_.size() / 8};
}

History Recorder::snapshot(std::uint64_t from) const {
  const std::lock_guard lock(sections_mutex_);
  Reading reading = assemble(words(), Writer::running, from);
  if (reading.history) return std::move(*reading.history);
  History lost = identity_;  // with its file
  lost.damaged = true;
  return lost;
}

std::vector<std::uint64_t> Recorder::pending() const {
  std::vector<std::uint64_t> indices;
  const Word used = std::min(head_.load(std::memory_order_relaxed), image_.layout().slots);
  for (Word place = 0; place < used; ++place) {
    const Word stamp = load(*image_.slot_of(place));
    if (bits(stamp, 0, 8) == slot::pending) indices.push_back(stamp / seal(1) >> 8);
  }
  std::sort(indices.begin(), indices.end());
  return indices;
}

void Recorder::save_soon() {
  if (memory_.has_file()) flush_records_soon();
}

Word* Recorder::find_section(Word size) {
  // Once a group's events have left the ring it is forgotten, so that memory stays bounded.
  for (auto retired = retired_.begin(); retired != retired_.end(); ++retired) {
    if (head_ - retired->head <= 2 * image_.layout().slots) break;
    if (retired->size < size) continue;
    Word* words = retired->words;
    for (Word at = section::state; at < retired->size; ++at) publish(words[at], 0);
    retired_.erase(retired);
    return words;
  }
  const bool was_whole = memory_.file_error() == 0;
  if (!memory_.grow_to(8 * image_.end_after_section(size))) return nullptr;
  if (was_whole && memory_.file_error() != 0) {
    warn(identity_, "its file cannot grow: " + error_text(memory_.file_error()));
  }
  return image_.add_section(size);
}

std::optional<std::pair<Section, std::uint32_t>> Recorder::add_member(const Member& member,
                                                                      bool is_direct) {
  const TextId file = id_of(member.opened_at.file);
  const TextId backend = id_of(intern(member.backend));
  const std::lock_guard lock(sections_mutex_);
  Word* words = find_section(Section::words_for(member));
  if (words == nullptr) return std::nullopt;
  Section section(words, member);
  section.describe(member, members_added_, is_direct, file, backend);
  return std::pair(section, members_added_++);
}

void Recorder::retire(const Section& section) {
  if (generation_ != fork_generation()) return;
  const std::lock_guard lock(sections_mutex_);
  retired_.push_back({section.words(), section.get(section::size), head_});
}

std::optional<Word> Recorder::skip_held() {
  const Word slots = image_.layout().slots;
  const bool was_clogged =
      is_clogged_.load(std::memory_order_relaxed) &&
      load(*image_.slot_of(head_.load(std::memory_order_relaxed))) & slot::held;
  for (Word tries = was_clogged ? 0 : slots; tries > 0; --tries) {
    const Word index = head_.fetch_add(1, std::memory_order_relaxed);
    if ((load(*image_.slot_of(index)) & slot::held) != 0) continue;
    is_clogged_.store(false, std::memory_order_relaxed);
    return index;
  }
  // The oldest pending calls are the ones that explain a hang, so this one goes unrecorded.
  is_clogged_.store(true, std::memory_order_relaxed);
  note_loss();
  return std::nullopt;
}

void Recorder::note_loss() { image_.raise_whole_from(head_.load(std::memory_order_relaxed)); }

WaitTicket Recorder::add_wait(WaitFields wait, wait_slot::State state) {
  wait.after = head_.load(std::memory_order_relaxed);
  // Past waits are kept while there is room, but a thread's expired one gives way to its next.
  for (const bool takes_any : {false, true}) {
    for (Word step = 0; step < wait_slot::count; ++step) {
      Word* words = image_.wait_slot((wait.thread + step) % wait_slot::count);
      Word stamp = load(words[0]);
      const unsigned found = bits(stamp, 0, 8);
      const bool is_own = found == wait_slot::expired && high_half(load(words[1])) == wait.thread;
      if (found != wait_slot::free && !is_own && !(takes_any && found > wait_slot::blocked))
        continue;
      const Word use = stamp - seal(found) + seal(1 << 8);
      if (!__atomic_compare_exchange_n(words, &stamp, use + seal(wait_slot::writing), false,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
        continue;
      }
      Image::write_wait(words, wait);
      publish(words[0], use + seal(state));
      return {words};
    }
  }
  return {};
}

TextId Recorder::look_up(const char* text) {
  const auto address = reinterpret_cast<Word>(text);
  std::atomic<Word>* vacancy = nullptr;
  for (std::size_t step = 0; step < 16 && vacancy == nullptr; ++step) {
    std::atomic<Word>& place = known_texts_[(first_place_of(text) + step) % known_text_places];
    const Word entry = place.load(std::memory_order_acquire);
    if (entry >> 16 == address) return static_cast<TextId>(entry);
    if (entry == 0) vacancy = &place;
  }
  const std::lock_guard lock(texts_mutex_);
  TextId id = 0;
  if (const auto known = texts_.find(text); known != texts_.end()) {
    id = known->second;
  } else if (id = image_.add_text(text); id != 0) {
    texts_.emplace(intern(text), id);  // a library that holds a literal may be unloaded
  }
  if (vacancy != nullptr && *vacancy == 0 && address >> 48 == 0) *vacancy = address << 16 | id;
  return id;
}

}  // namespace rw::record
