#include "control/session.hpp"

#include "rendezvous/deadline.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"

namespace rw::control {
namespace {

using namespace std::chrono_literals;

// How long a backend's error waits for the links to bring its cause: if one is sure to come, and if
// it is only possible.
constexpr Clock::duration long_patience = 1s;
constexpr Clock::duration short_patience = 250ms;

constexpr Clock::duration request_interval = 500ms;

std::string card_key(int process) { return fmt::format("control/{}", process); }

// A listener's fault must not take the links down.
template <class Call>
void ignoring_errors(Call call) {
  try {
    call();
  } catch (const std::exception&) {
    return;
  }
}

// What the other members are told when `member` fails with `cause`.
Failure as_heard_by_others(const Member& member, const Failure& cause) {
  if (cause.status == RW_ERROR_PEER_LOST || !cause.finding_kind.empty()) return cause;
  return {RW_ERROR_PEER_LOST,
          fmt::format("rank {} aborted the communicator, after an error or a timeout there; see "
                      "that rank's output for the cause, then open a new communicator",
                      member.group().world_rank(member.rank()))};
}

}  // namespace

/// Holds the lock for a thread that uses the node, and sends off what came of it.
class Session::Turn {
 public:
  explicit Turn(Session& session) : lock(session.hub_.mutex), session_(session) { resume(); }
  ~Turn() {
    if (lock) ignoring_errors([this] { dispatch(); });
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  void resume() {
    if (!lock) lock.lock();
    session_.node_->overlay.set_time(Clock::now());
  }

  template <class Condition>
  bool await(const Deadline& deadline, Condition condition) {
    dispatch();
    const bool holds = session_.hub_.changed.wait_until(lock, deadline.time(), condition);
    resume();
    return holds;
  }

  void dispatch() {
    session_.node_->settle();
    session_.switchboard_.flush();
    session_.hub_.wake();
  }

  Hub::Lock lock;

 private:
  Session& session_;
};

// ---- Joining and leaving ----

Session::Session(Terms terms, const Membership& membership)
    : terms_(std::move(terms)),
      switchboard_({protocol_name, membership.token, std::to_string(membership.world_id)}) {}

std::shared_ptr<Session> Session::join(Terms terms, const Membership& membership) {
  const auto session = std::make_shared<Session>(std::move(terms), membership);
  {
    const Hub::Lock lock(session->hub_.mutex);
    Card own{membership.interface.address, 0, session->terms_.first_rank};
    if (session->process_count() > 1) own.port = session->switchboard_.listen(own.host);
    session->node_.emplace(session->terms_, own, session->switchboard_, Clock::now());
  }
  session->hub_.add(session);
  // The hub keeps its own reference, so this is what leaves a job in which no member was opened.
  std::shared_ptr<Session> handle(session.get(), [session, born = fork_generation()](Session*) {
    if (born == fork_generation()) session->leave();
  });
  if (session->process_count() > 1) session->open(membership);
  return handle;
}

void Session::open(const Membership& membership) {
  const Deadline deadline(terms_.connect_timeout);
  Overlay& overlay = node_->overlay;
  const int next = (process() + 1) % process_count();
  // Nothing changes the directory until it has the next card.
  membership.store->set(card_key(process()), pack(*overlay.directory().card_of(process())));
  const std::optional<std::string> card = membership.store->get(card_key(next), deadline.left());
  if (!card) {
    fail(RW_ERROR_TIMEOUT, "process {} stopped halfway through joining; look at its output", next);
  }
  Turn turn(*this);
  overlay.introduce_next(unpack_card(*card));
  const auto is_futile = [&] {
    return !overlay.fates().deaths().empty() || overlay.fates().of(overlay.awaited()).is_final();
  };
  turn.await(deadline, [&] { return overlay.is_open() || is_futile(); });
  if (overlay.is_open()) return;
  if (!overlay.fates().deaths().empty()) {
    fail(RW_ERROR_SETUP, "process {} died while the job was opening; see its output for the cause",
         overlay.fates().deaths().front());
  }
  const int awaited = overlay.awaited();
  if (overlay.fates().of(awaited).state == Fate::State::left) {
    fail(RW_ERROR_SETUP, "process {} gave up opening the job; see its output for the cause",
         awaited);
  }
  const Card& called = *overlay.directory().card_of(awaited);
  const std::string trouble = overlay.trouble_with(awaited);
  fail(RW_ERROR_SETUP,
       "cannot reach process {} at {} port {}: {}; check that it is running and that "
       "RANKWISE_INTERFACE names a network that all hosts share, or raise RANKWISE_CONNECT_TIMEOUT",
       awaited, printable(called.host), called.port, trouble.empty() ? "no answer" : trouble);
}

void Session::leave() {
  std::shared_ptr<Listener> released;
  {
    const Turn turn(*this);
    if (std::exchange(has_left_, true)) return;
    node_->overlay.announce_end(Fate::State::left, 0);
    switchboard_.hang_up();
    released = std::move(listener_);
  }
  hub_.remove(*this);
}

void Session::enrol(const std::shared_ptr<Member>& member) {
  const Turn turn(*this);
  node_->roster.enrol(member);
}

void Session::opened(const Member& member) {
  const Hub::Lock lock(hub_.mutex);
  node_->roster.opened(member);
}

void Session::withdraw(const Member& member, bool exited) {
  Turn turn(*this);
  if (!node_->roster.has(member)) return;
  if (const std::shared_ptr<Listener> listener = listener_) {
    turn.lock.unlock();
    ignoring_errors([&] { listener->closing(*this, member); });
  }
  turn.resume();
  node_->withdraw(member, exited);
  if (!node_->roster.empty()) return;
  turn.lock.unlock();
  leave();
}

void Session::exiting(int status) {
  if (status != 0) {
    const Turn turn(*this);
    node_->overlay.announce_end(Fate::State::dead, status);
    return;
  }
  for (const std::shared_ptr<Member>& member : members()) {
    member->abandon();
    withdraw(*member, true);
  }
}

void Session::forked() { switchboard_.drop(); }

// ---- As `Peers` ----

int Session::process_of(int world_rank) const {
  const Hub::Lock lock(hub_.mutex);
  return node_->overlay.directory().process_of(world_rank);
}

PeerState Session::state_of(int process) const {
  const Hub::Lock lock(hub_.mutex);
  return node_->overlay.state_of(process);
}

void Session::send(int process, std::string_view message) {
  const Turn turn(*this);
  if (!has_left_) node_->overlay.send(process, ForListener{std::string(message)});
}

void Session::send_to_all(std::string_view message) {
  const Turn turn(*this);
  if (!has_left_) node_->overlay.send_to_all(ForListener{std::string(message)});
}

std::vector<std::shared_ptr<Member>> Session::members() const {
  const Hub::Lock lock(hub_.mutex);
  return node_->roster.members();
}

void Session::fail_group(std::uint64_t group_id, const Failure& cause) {
  const Turn turn(*this);
  node_->roster.announce(group_id, cause, -1);
}

void Session::listen(std::shared_ptr<Listener> listener) {
  const Hub::Lock lock(hub_.mutex);
  std::swap(listener_, listener);
}

// ---- Failures ----

void Session::await_verdict(Turn& turn, const Member& member, Clock::duration patience) {
  if (Hub::is_own_thread()) return;
  const Deadline soon(process_count() > 1 ? short_patience : 0s);
  const Deadline late(process_count() > 1 ? patience : 0s);
  Roster& roster = node_->roster;
  const auto is_known = [&] { return roster.verdict_on(member) != nullptr; };
  // A member that has closed may be the cause, if a send or recv waited for it, and no more comes.
  turn.await(late,
             [&] { return is_known() || (soon.passed() && roster.first_closed(member) >= 0); });
  turn.await(Deadline(short_patience),
             [&] { return node_->deliveries.empty() && !is_delivering_; });
}

Failure Session::explain(const Member& member, const Failure& seen) {
  Turn turn(*this);
  Roster& roster = node_->roster;
  if (!roster.has(member)) return seen;
  const bool blames_peer = seen.status == RW_ERROR_PEER_LOST;
  const bool is_finding = !seen.finding_kind.empty();
  if (!is_finding && (blames_peer || seen.status == RW_ERROR_BACKEND)) {
    await_verdict(turn, member,
                  blames_peer && seen.lost_ranks.empty() ? long_patience : short_patience);
  }

  const Verdict* verdict = is_finding ? nullptr : roster.verdict_on(member);
  const bool yields =
      verdict != nullptr &&
      (blames_peer || seen.status == verdict->failure.status ||
       (verdict->kind != Verdict::Kind::hearsay && seen.status != RW_ERROR_ABORTED));
  const Failure plain = yields ? verdict->failure : seen;
  int closed_rank = yields ? verdict->closed_rank : -1;
  if (!yields && blames_peer) closed_rank = roster.first_closed(member);
  Failure cause = roster.annotated(member, plain);

  std::shared_ptr<Listener> listener = listener_;
  if (listener && cause.finding_kind.empty() && cause.lost_ranks.empty() &&
      (closed_rank >= 0 || cause.status == RW_ERROR_TIMEOUT)) {
    turn.lock.unlock();
    ignoring_errors([&] { listener->explain(member, closed_rank >= 0, cause); });
    listener.reset();  // it may be the last reference, and what it frees takes another lock
    turn.resume();
  }
  roster.announce(member.group().id,
                  as_heard_by_others(member, cause.finding_kind.empty() ? plain : cause),
                  closed_rank);
  return cause;
}

bool Session::has_left_in_order(const Member& member, int rank) {
  Turn turn(*this);
  Roster& roster = node_->roster;
  if (!roster.has(member)) return false;
  const auto has_left = [&] { return roster.has_closed_for_good(member.group().id, rank); };
  turn.await(Deadline(Hub::is_own_thread() ? 0s : long_patience),
             [&] { return has_left() || roster.verdict_on(member) != nullptr; });
  return has_left();
}

Failure Session::explain_opening(const Member& member, const Failure& seen) {
  Turn turn(*this);
  await_verdict(turn, member, short_patience);
  Roster& roster = node_->roster;
  const Verdict* verdict = roster.verdict_on(member);
  if (verdict != nullptr && verdict->kind == Verdict::Kind::death) {
    return roster.annotated(member, verdict->failure);
  }
  roster.announce(
      member.group().id,
      {RW_ERROR_SETUP, fmt::format("rank {} could not open the group: {}",
                                   member.group().world_rank(member.rank()), seen.what())},
      -1);
  return roster.annotated(member, seen);
}

// ---- Shrinking ----

Decision Session::agree(const Member& member, bool opened) {
  Turn turn(*this);
  Agreement& agreement = node_->agreement_of(member);
  const Deadline opening(agreement.decisions().empty() ? 0s : terms_.connect_timeout);
  agreement.vote(opened, Deadline(terms_.timeout).time() + opening.left(), Clock::now());
  turn.await(Deadline(std::chrono::nanoseconds::max()), [&] { return !agreement.is_voting(); });
  const int own = member.group().world_rank(member.rank());
  if (agreement.is_left_out()) {
    fail(RW_ERROR_ABORTED,
         "the other ranks have gone on without rank {}, which did not join their shrink within "
         "their timeout; end this process",
         own);
  }
  if (agreement.decisions().back().survivors.empty()) {
    throw node_->roster.annotated(
        member, {RW_ERROR_TIMEOUT,
                 fmt::format("too few ranks joined the shrink within {}, and the others may be "
                             "going on without rank {}; end this process, or theirs first",
                             describe_duration(terms_.timeout), own)});
  }
  return agreement.decisions().back();
}

std::optional<StoreReply> Session::ask(int process, StoreRequest request,
                                       std::chrono::nanoseconds timeout,
                                       const std::function<void()>& check) {
  const Deadline deadline(timeout);
  Turn turn(*this);
  request.id = ++last_request_;
  const std::optional<StoreReply>& reply = node_->store_replies[request.id];
  const auto forget = [this](const StoreRequest* asked) { node_->store_replies.erase(asked->id); };
  const std::unique_ptr<const StoreRequest, decltype(forget)> awaited(&request, forget);
  for (Deadline repeat(0s); !reply && !deadline.passed() && !has_left_;) {
    check();
    if (repeat.passed()) {
      node_->overlay.send(process, request);
      repeat = Deadline(request_interval);
    }
    turn.await(Deadline(std::min<Clock::duration>(deadline.left(), tick_interval / 2)),
               [&] { return reply.has_value(); });
  }
  return reply;
}

// ---- On the control thread ----

void Session::watch(std::vector<pollfd>& polled) { switchboard_.watch(polled); }

void Session::serve(std::span<const pollfd> polled, bool ticks) {
  if (has_left_) return;
  node_->overlay.set_time(Clock::now());
  switchboard_.serve(polled, node_->overlay);
  if (ticks) {
    switchboard_.tick(node_->overlay);
    node_->tick();
  }
  node_->settle();
  switchboard_.flush();
  for (const int rank : std::exchange(node_->newly_lost, {})) {
    if (!terms_.world_ranks.empty()) hub_.spread_loss(rank);
  }
}

void Session::note_loss(int world_rank) {
  if (!terms_.world_ranks.empty()) node_->roster.note_loss(world_rank);
}

void Session::run_errands(Hub::Lock& lock, bool ticks) {
  if (has_left_) return;
  const std::vector<Node::Delivery> deliveries = std::exchange(node_->deliveries, {});
  std::vector<Roster::Sentence> sentences = node_->roster.take_sentences();
  if (deliveries.empty() && sentences.empty() && !(ticks && listener_)) return;
  std::shared_ptr<Listener> listener = listener_;
  if (listener && !deliveries.empty()) {
    is_delivering_ = true;
    lock.unlock();
    for (const Node::Delivery& delivery : deliveries) {
      ignoring_errors([&] { listener->receive(*this, delivery.from, delivery.bytes); });
    }
    lock.lock();
    is_delivering_ = false;
  }
  hub_.changed.notify_all();
  lock.unlock();
  for (const Roster::Sentence& sentence : sentences) sentence.member->fail(sentence.failure);
  if (listener && ticks) ignoring_errors([&] { listener->tick(*this); });
  // These may be the last references, and what they free takes the lock.
  sentences.clear();
  listener.reset();
  lock.lock();
}

}  // namespace rw::control
