#include "record/log.hpp"

#include <pthread.h>

#include "platform/threads.hpp"
#include "record/recorder.hpp"

namespace rw::record {
namespace {

static_assert(slot::stamp(1, slot::pending) - Ticket::from_pending_to_done ==
              slot::stamp(1, slot::done));

// A thread is told by its pointer, which is quicker than a thread-local variable. That pointer may
// be another thread's once this number has changed.
constinit std::atomic<unsigned> threads_ended = 0;

struct ThreadWatch {
  ~ThreadWatch() { threads_ended.fetch_add(1, std::memory_order_relaxed); }
};

constinit thread_local std::uint32_t known_thread = 0;

[[gnu::cold, gnu::noinline]] std::uint32_t find_thread() {
  [[maybe_unused]] static const int forgets =
      pthread_atfork(nullptr, nullptr, [] { known_thread = 0; });
  thread_local const ThreadWatch watch;
  return known_thread = static_cast<std::uint32_t>(this_thread_id());
}

std::uint32_t this_thread() { return known_thread != 0 ? known_thread : find_thread(); }

/// Who makes a call, and from where. It is mostly the same as for the call before.
struct Caller {
  const void* thread_pointer = nullptr;
  unsigned threads_ended = 0;
  const char* file = nullptr;
  const char* name = nullptr;
  const char* via = nullptr;

  std::uint32_t thread = 0;
  unsigned flags = 0;
  Word texts = 0;
};

/// What only some calls have.
struct Extras {
  Word lists = 0;
  TextId type_name = 0;
  bool is_abridged = false;
};

template <class T>
std::span<const T> list(const T* first, std::uint64_t length) {
  return {first, first == nullptr ? 0 : length};
}

void set_state(Word* words, unsigned state) {
  if (words == nullptr) return;
  const Word stamp = load(*words);
  publish(*words, stamp - seal(bits(stamp, 0, 8)) + seal(state));
}

}  // namespace

struct Log::State {
  std::shared_ptr<Recorder> recorder;
  Section section;
  std::uint32_t serial = 0;
  bool is_direct = false;
  Word counted = 0;  // collectives, as the user counts them
  Caller caller;
  std::atomic<bool> has_failed = false;

  [[nodiscard]] EventFields event(Event::Kind kind, rw_site site) const {
    return {.kind = kind,
            .member = serial,
            .thread = this_thread(),
            .line = site.line,
            .texts = recorder->id_of(site.file)};
  }

  [[nodiscard]] WaitFields wait(Wait::Kind kind, rw_site site) const {
    return {.kind = kind,
            .member = serial,
            .thread = this_thread(),
            .file = recorder->id_of(site.file),
            .line = site.line};
  }

  [[nodiscard]] bool knows_caller_of(const rw_op& op) const {
    return caller.file == op.site.file && caller.name == op.name && caller.via == op.via &&
           caller.thread_pointer == __builtin_thread_pointer() &&
           caller.threads_ended == threads_ended.load(std::memory_order_relaxed);
  }

  [[gnu::noinline]] void learn_caller_of(const rw_op& op) {
    const TextId name = recorder->id_of(op.name);
    caller = {__builtin_thread_pointer(),
              threads_ended.load(std::memory_order_relaxed),
              op.site.file,
              op.name,
              op.via,
              this_thread(),
              name == 0 && !or_empty(op.name).empty() ? unsigned{slot::abridged} : 0U,
              pack_texts(recorder->id_of(op.site.file), name, recorder->id_of(op.via), 0)};
  }

  [[nodiscard]] Extras add_extras(const rw_op& op, const rw_buffer& part) const {
    const ElementType type = type_of(part);
    const Word lists = recorder->add_lists(
        {type.dtype == RW_OPAQUE ? type.size : 0, list(part.shape, part.ndim),
         list(op.input_counts, op.part_count), list(op.output_counts, op.part_count),
         list(op.indices, op.index_count), or_empty(op.label)});
    const TextId type_name = recorder->id_of(type.name);
    return {lists, type_name, lists == 0 || (type_name == 0 && !or_empty(type.name).empty())};
  }

  Ticket add_call(const rw_op& op, const rw_buffer& part, Extras extras) {
    static_assert(slot::bookkeeping == unsigned{RW_OP_FLAG_BOOKKEEPING});
    const auto describe = [&] {
      return EventFields{.member = serial,
                         .thread = caller.thread,
                         .sequence = op.sequence,
                         .number = is_transfer(op.kind) ? 0 : counted + 1,
                         .count = part.count,
                         .batch = op.batch,
                         .stream = reinterpret_cast<Word>(op.stream),
                         .op = op.kind,
                         .dtype = part.dtype,
                         .reduce = op.reduce,
                         .flags = (op.flags & slot::bookkeeping) | caller.flags |
                                  (extras.is_abridged ? unsigned{slot::abridged} : 0U),
                         .peer = op.peer,
                         .tag = op.tag,
                         .line = op.site.line,
                         .texts = caller.texts | pack_texts(0, 0, 0, extras.type_name),
                         .lists = extras.lists};
    };
    const Ticket ticket = recorder->add_event(describe, slot::pending);
    if (is_transfer(op.kind)) {
      section.count_transfer(op.peer, op.kind == RW_OP_RECV, op.sequence, op.tag);
    } else {
      counted += ~op.flags & RW_OP_FLAG_BOOKKEEPING;
      section.set(section::collectives, op.sequence + 1);
    }
    publish(section.words()[section::starting], ticket.stamp);
    return ticket;
  }

  [[gnu::noinline]] Ticket add_call_with_extras(const rw_op& op, const rw_buffer& part) {
    return add_call(op, part, add_extras(op, part));
  }

  Ticket add(const EventFields& event, unsigned outcome) const {
    return recorder->add_event([&] { return event; }, outcome);
  }

  // The thread was inside the plugin when the call failed, and may have been held there.
  void keep_start(const Word* slot) const {
    WaitFields wait{.kind = Wait::Kind::start,
                    .member = serial,
                    .thread = high_half(load(slot[6])),
                    .file = static_cast<TextId>(load(slot[9])),
                    .line = high_half(load(slot[7])),
                    .stream_or_batch = load(slot[4])};
    recorder->add_wait(wait, wait_slot::failed);
  }
};

void WaitTicket::clear() const { set_state(slot, wait_slot::free); }

void WaitTicket::keep(Wait::State state) const {
  set_state(slot, wait_slot::blocked + static_cast<unsigned>(state));
}

Log::Log() = default;

Log::~Log() {
  if (state_) state_->recorder->retire(state_->section);
}

void Log::join(std::shared_ptr<Recorder> recorder, const Member& member, bool is_direct) {
  const auto added = recorder ? recorder->add_member(member, is_direct) : std::nullopt;
  if (!added) return;
  state_ = std::make_unique<State>();
  state_->recorder = std::move(recorder);
  std::tie(state_->section, state_->serial) = *added;
  state_->is_direct = is_direct;
  starting_ = state_->section.words() + section::starting;
}

std::shared_ptr<Source> Log::source() const { return state_ ? state_->recorder : nullptr; }

bool Log::shares_record_with(const Log& other) const {
  return state_->recorder == other.state_->recorder;
}

Ticket Log::opening(rw_site site) {
  return state_->add(state_->event(Event::Kind::open, site), slot::pending);
}

void Log::closed() {
  state_->add(state_->event(Event::Kind::close, {}), slot::done);
  state_->section.set(section::state, section::closed);
}

[[gnu::flatten]] Ticket Log::issue(const rw_op& op) {
  State& state = *state_;
  const rw_buffer& part = Call::own_part(op);
  if (!state.knows_caller_of(op)) [[unlikely]] {
    state.learn_caller_of(op);
  }
  const Word shape = part.ndim > 0 ? slot::pack_shape({part.shape, part.ndim}) : 0;
  if ((part.ndim > 0 && shape == 0) || is_uneven(op.kind) || op.index_count > 0 ||
      op.label != nullptr || part.dtype == RW_OPAQUE) {
    return state.add_call_with_extras(op, part);
  }
  return state.add_call(op, part, {shape});
}

void Log::fail(const Ticket& ticket, const Failure& failure) {
  State& state = *state_;
  const bool is_known = failure.status > RW_OK && failure.status <= RW_ERROR_BACKEND;
  const rw_status status = is_known ? failure.status : RW_ERROR_BACKEND;
  if (ticket && load(*ticket.slot) == ticket.stamp) {
    const Word index = ticket.stamp / seal(1) >> 8;
    if (state.is_direct && load(*starting_) == ticket.stamp) {
      state.keep_start(ticket.slot);
    }
    const unsigned hold = state.recorder->may_keep_failure() ? slot::held : 0;
    publish(*ticket.slot, slot::stamp(index, slot::failed | hold | static_cast<unsigned>(status)));
  }
  if (!state.has_failed.exchange(true)) {
    std::int32_t lost = failure.lost_ranks.empty() ? -1 : failure.lost_ranks.front();
    if (lost < 0 || lost >= state.recorder->identity().job_size) lost = -1;
    state.section.set_failure(status, lost, failure.what());
  }
  state.recorder->save_soon();
}

void Log::stream_wait(void* stream, std::uint64_t batch, rw_site site) {
  EventFields event = state_->event(Event::Kind::stream_wait, site);
  event.stream = reinterpret_cast<Word>(stream);
  event.batch = batch;
  state_->add(event, slot::done);
}

WaitTicket Log::wait_for_work(std::span<const std::uint64_t> batches, bool is_whole,
                              std::int64_t timeout_ns, rw_site site) {
  WaitFields wait = state_->wait(Wait::Kind::work, site);
  wait.stream_or_batch = batches.front();
  wait.timeout_ns = timeout_ns;
  if (batches.size() > 1) {
    Lists lists;
    lists.input_counts = batches;
    wait.lists = state_->recorder->add_lists(lists);
  }
  wait.abridged = !is_whole || (batches.size() > 1 && wait.lists == 0);
  return state_->recorder->add_wait(wait, wait_slot::blocked);
}

WaitTicket Log::wait_for_stream(void* stream, rw_site site) {
  WaitFields wait = state_->wait(Wait::Kind::stream, site);
  wait.stream_or_batch = reinterpret_cast<Word>(stream);
  return state_->recorder->add_wait(wait, wait_slot::blocked);
}

}  // namespace rw::record
