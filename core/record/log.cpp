#include "record/log.hpp"

#include <pthread.h>

#include "platform/threads.hpp"
#include "record/recorder.hpp"

namespace rw::record {
namespace {

static_assert(slot::stamp(1, slot::pending) - Ticket::from_pending_to_done ==
              slot::stamp(1, slot::done));

constinit thread_local std::uint32_t known_thread = 0;

[[gnu::cold, gnu::noinline]] std::uint32_t find_thread() {
  [[maybe_unused]] static const int forgets =
      pthread_atfork(nullptr, nullptr, [] { known_thread = 0; });
  return known_thread = static_cast<std::uint32_t>(this_thread_id());
}

std::uint32_t this_thread() { return known_thread != 0 ? known_thread : find_thread(); }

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
  std::atomic<bool> has_failed = false;

  [[nodiscard]] EventFields event(Event::Kind kind, rw_site site) const {
    return {.kind = kind,
            .member = serial,
            .thread = this_thread(),
            .line = site.line,
            .file = recorder->id_of(site.file)};
  }

  [[nodiscard]] WaitFields wait(Wait::Kind kind, rw_site site) const {
    return {.kind = kind,
            .member = serial,
            .thread = this_thread(),
            .file = recorder->id_of(site.file),
            .line = site.line};
  }

  // Gives the lists' reference, which is 0 if they were too long.
  [[gnu::noinline]] Word add_lists(const rw_op& op, const rw_buffer& part) const {
    return recorder->add_lists({part.dtype == RW_OPAQUE ? part.element_size : 0,
                                list(part.shape, part.ndim), list(op.input_counts, op.part_count),
                                list(op.output_counts, op.part_count),
                                list(op.indices, op.index_count), or_empty(op.label)});
  }

  // The thread was inside the plugin when the call failed, and may have been held there.
  void keep_start(const Word* slot) const {
    WaitFields wait{.kind = Wait::Kind::start,
                    .member = serial,
                    .thread = high_half(load(slot[6])),
                    .file = static_cast<TextId>(load(slot[9])),
                    .line = high_half(load(slot[7])),
                    .stream_or_batch = load(slot[4])};
    recorder->add(wait, wait_slot::failed);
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
  return state_->recorder->add(state_->event(Event::Kind::open, site), slot::pending);
}

void Log::closed() {
  state_->recorder->add(state_->event(Event::Kind::close, {}), slot::done);
  state_->section.set(section::state, section::closed);
}

[[gnu::flatten]] Ticket Log::issue(const rw_op& op) {
  State& state = *state_;
  Recorder& recorder = *state.recorder;
  const rw_buffer& part = Call::own_part(op);
  const bool is_bookkeeping = (op.flags & RW_OP_FLAG_BOOKKEEPING) != 0;
  EventFields event = state.event(Event::Kind::call, op.site);
  event.name = recorder.id_of(op.name);
  event.via = recorder.id_of(op.via);
  bool is_abridged = event.name == 0 && op.name != nullptr;
  if (part.ndim > 0 || is_uneven(op.kind) || op.index_count > 0 || op.label != nullptr ||
      part.dtype == RW_OPAQUE) {
    if (part.dtype == RW_OPAQUE) {
      event.type_name = recorder.id_of(part.type_name);
      is_abridged |= event.type_name == 0 && !or_empty(part.type_name).empty();
    }
    event.lists = state.add_lists(op, part);
    is_abridged |= event.lists == 0;
  }
  if (!is_transfer(op.kind)) {
    event.number = state.counted + 1;
    state.counted += is_bookkeeping ? 0 : 1;
  }
  event.sequence = op.sequence;
  event.count = part.count;
  event.batch = op.batch;
  event.stream = reinterpret_cast<Word>(op.stream);
  event.op = op.kind;
  event.dtype = part.dtype;
  event.reduce = op.reduce;
  event.flags = (is_bookkeeping ? slot::bookkeeping : 0) | (is_abridged ? slot::abridged : 0);
  event.peer = op.peer;
  event.tag = op.tag;
  const Ticket ticket = recorder.add(event, slot::pending);

  if (is_transfer(op.kind)) {
    state.section.count_transfer(op.peer, op.kind == RW_OP_RECV, op.sequence, op.tag);
  } else {
    state.section.set(section::collectives, op.sequence + 1);
  }
  if (ticket) state.section.set(section::starting, (ticket.stamp / seal(1) >> 8) + 1);
  return ticket;
}

void Log::fail(const Ticket& ticket, const Failure& failure) {
  State& state = *state_;
  const bool is_known = failure.status > RW_OK && failure.status <= RW_ERROR_BACKEND;
  const rw_status status = is_known ? failure.status : RW_ERROR_BACKEND;
  if (ticket && load(*ticket.slot) == ticket.stamp) {
    const Word index = ticket.stamp / seal(1) >> 8;
    if (state.is_direct && state.section.get(section::starting) == index + 1) {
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
  state_->recorder->add(event, slot::done);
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
  return state_->recorder->add(wait, wait_slot::blocked);
}

WaitTicket Log::wait_for_stream(void* stream, rw_site site) {
  WaitFields wait = state_->wait(Wait::Kind::stream, site);
  wait.stream_or_batch = reinterpret_cast<Word>(stream);
  return state_->recorder->add(wait, wait_slot::blocked);
}

}  // namespace rw::record
