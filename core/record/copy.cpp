// A history as a file that no process writes to, and only as large as it needs.
#include <fcntl.h>
#include <sys/resource.h>

#include <cstdlib>
#include <map>

#include "platform/lasting_memory.hpp"
#include "record/files.hpp"
#include "record/image.hpp"
#include "record/record_file.hpp"
#include "record/soundness.hpp"
#include "support/failure.hpp"

namespace rw::record {
namespace {

Lists lists_of(const Call& call) {
  return {call.type.dtype == RW_OPAQUE ? call.type.size : 0,
          call.shape(),
          call.input_counts(),
          call.output_counts(),
          call.members(),
          call.label()};
}

Lists lists_of(const Wait& wait) {
  Lists lists;
  if (wait.batches.size() > 1) lists.input_counts = wait.batches;
  return lists;
}

unsigned outcome_of(const Event& event) {
  if (event.state == Event::State::pending) return slot::pending;
  if (event.state == Event::State::done) return slot::done;
  return slot::failed | static_cast<unsigned>(event.failure);
}

class Copy {
 public:
  explicit Copy(const History& history)
      : history_(history),
        first_index_(history.whole_from > 0 ? 1 : 0),
        layout_(measure()),
        words_(layout_.far_groups()),
        image_(words_.data(), layout_, history,
               header::is_copy | (history.damaged ? header::is_damaged : 0)) {
    for (auto& [text, id] : texts_) id = image_.add_text(text);
    for (std::uint32_t at = 0; at < history.members.size(); ++at) write(history.members[at], at);
    for (std::size_t at = 0; at < history.events.size(); ++at) write(history.events[at], at);
    for (std::size_t at = 0; at < history.waits.size(); ++at) write(history.waits[at], at);
    if (history.whole_from > 0) image_.raise_whole_from(new_index(history.whole_from));
    Image::set_ending(words_.data(), history.ending);
  }

  [[nodiscard]] std::string bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), 8 * words_.size()};
  }

 private:
  Layout measure() {
    Layout layout;
    const auto count_text = [&](std::string_view text) {
      if (!text.empty() && texts_.emplace(text, 0).second) {
        layout.text_words += Image::words_for_text(text);
      }
    };
    const auto count_lists = [&](const Lists& lists) {
      if (!lists.empty()) layout.list_words += lists.words();
    };
    for (const Member& member : history_.members) {
      count_text(member.backend);
      count_text(or_empty(member.opened_at.file));
      layout.near_words += Section::words_for(member);
    }
    for (const Event& event : history_.events) {
      const Call& call = event.call;
      for (const char* text : {call.site.file, call.user_name, call.via, call.type.name}) {
        count_text(or_empty(text));
      }
      count_lists(lists_of(call));
    }
    for (const Wait& wait : history_.waits) {
      count_text(or_empty(wait.site.file));
      count_lists(lists_of(wait));
    }
    layout.text_words = std::min(layout.text_words, limits::text_words);
    layout.slots = std::bit_ceil(Word{history_.events.size()});
    layout.list_words = std::bit_ceil(layout.list_words);
    if (layout.slots > limits::slots || 8 * layout.far_groups() > limits::file_bytes) {
      fail(RW_ERROR_INVALID_ARGUMENT, "a record holds at most {} events and {} bytes",
           limits::slots, limits::file_bytes);
    }
    return layout;
  }

  [[nodiscard]] TextId id_of(std::string_view text) const {
    return text.empty() ? 0 : texts_.at(text);
  }

  [[nodiscard]] Word new_index(std::uint64_t index) const {
    const auto is_before = [&](const Event& event) { return event.index < index; };
    const auto& events = history_.events;
    return first_index_ +
           static_cast<Word>(std::partition_point(events.begin(), events.end(), is_before) -
                             events.begin());
  }

  void write(const Member& member, std::uint32_t serial) {
    Section section(image_.add_section(Section::words_for(member)), member);
    section.describe(member, serial, false, id_of(or_empty(member.opened_at.file)),
                     id_of(member.backend));
    section.set(section::collectives, member.collectives);
    for (const Traffic& traffic : member.traffic) {
      section.set_traffic(traffic.peer, false, traffic.sends, traffic.send_tags);
      section.set_traffic(traffic.peer, true, traffic.recvs, traffic.recv_tags);
    }
    if (member.failure != RW_OK) {
      section.set_failure(member.failure, member.lost_rank, member.failure_text);
    }
    if (member.closed) section.set(section::state, section::closed);
  }

  void write(const Event& event, Word place) {
    const Call& call = event.call;
    EventFields fields{.kind = event.kind,
                       .member = event.member,
                       .thread = event.thread,
                       .batch = event.batch,
                       .stream = event.stream,
                       .line = call.site.line,
                       .texts = id_of(or_empty(call.site.file))};
    if (event.kind == Event::Kind::call) {
      fields.sequence = event.sequence;
      fields.number = call.number;
      fields.count = call.count;
      fields.op = call.kind;
      fields.dtype = call.type.dtype;
      fields.reduce = call.reduce;
      fields.peer = call.peer;
      fields.tag = call.tag;
      const TextId name = id_of(or_empty(call.user_name));
      const TextId type_name = id_of(or_empty(call.type.name));
      fields.texts |= pack_texts(0, name, id_of(or_empty(call.via)), type_name);
      const Lists lists = lists_of(call);
      if (!lists.empty()) fields.lists = image_.add_lists(lists, layout_.list_words);
      const bool lost = (!lists.empty() && fields.lists == 0) ||
                        (!or_empty(call.user_name).empty() && name == 0) ||
                        (!or_empty(call.type.name).empty() && type_name == 0);
      fields.flags = (call.bookkeeping ? slot::bookkeeping : 0) |
                     (event.abridged || lost ? slot::abridged : 0);
    }
    const Word index = first_index_ + place;
    Image::write_event(
        image_.slot_of(index), index, [&] { return fields; }, outcome_of(event));
  }

  void write(const Wait& wait, Word place) {
    if (place >= wait_slot::count) return;
    WaitFields fields{.kind = wait.kind,
                      .abridged = wait.abridged,
                      .member = wait.member,
                      .thread = wait.thread,
                      .file = id_of(or_empty(wait.site.file)),
                      .line = wait.site.line,
                      .stream_or_batch = wait.batches.empty() ? wait.stream : wait.batches.front(),
                      .after = new_index(wait.after),
                      .timeout_ns = wait.timeout_ns};
    if (const Lists lists = lists_of(wait); !lists.empty()) {
      fields.lists = image_.add_lists(lists, layout_.list_words);
      fields.abridged = wait.abridged || fields.lists == 0;
    }
    Word* words = image_.wait_slot(place);
    Image::write_wait(words, fields);
    store(words[0], seal(wait_slot::blocked + static_cast<Word>(wait.state)));
  }

  const History& history_;
  Word first_index_;  // so that a wrapped ring's copy does not seem whole
  std::map<std::string_view, TextId> texts_;
  Layout layout_;
  std::vector<Word> words_;
  Image image_;
};

// Gives an errno, or 0.
int write_all(const Descriptor& file, std::string_view bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur) return EFBIG;
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
  return 0;
}

// Only an earlier copy of the same record may be replaced.
bool may_write_at(const std::string& path, const History& history) {
  if (access(path.c_str(), F_OK) != 0) return true;
  const RecordFile file(path);
  std::string problem;
  const std::optional<History> there = read_identity(file, problem);
  return there && there->process == history.process && there->started_ns == history.started_ns &&
         !is_kept_by_a_process(file.descriptor());
}

}  // namespace

std::string record_bytes(const History& history) {
  if (const char* part = unsound_part(history)) {
    fail(RW_ERROR_INVALID_ARGUMENT, "a history cannot be written, as {} is out of range", part);
  }
  return Copy(history).bytes();
}

std::string write_record(const std::string& folder, const History& history) {
  const std::string bytes = record_bytes(history);
  make_private_folder(folder);
  std::string path = record_path(folder, history, 1);
  for (int attempt = 2; !may_write_at(path, history); ++attempt) {
    path = record_path(folder, history, attempt);
  }
  // Under another name first, so that a full disk leaves the earlier copy as it was.
  std::string partial = path + ".XXXXXX";
  Descriptor file(mkostemp(partial.data(), O_CLOEXEC));
  int error = file ? write_all(file, bytes) : errno;
  // A network file system may report a full disk only when a descriptor is closed.
  if (error == 0 && close(dup(file.get())) != 0) error = errno;
  if (error == 0 && rename(partial.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return path;
  if (file) unlink(partial.c_str());
  fail(RW_ERROR_SETUP, "the record {} cannot be written: {}", printable(path), error_text(error));
}

}  // namespace rw::record
