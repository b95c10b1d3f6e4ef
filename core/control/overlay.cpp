#include "control/overlay.hpp"

#include <algorithm>

namespace rw::control {
namespace {

using namespace std::chrono_literals;
using State = Fate::State;

// A neighbour is pinged after one interval without a word, and is silent after this many more.
constexpr int intervals_to_answer = 3;

constexpr Clock::duration pause_between_calls = 100ms;

}  // namespace

Overlay::Overlay(const Terms& terms, Card own, Wires& wires, Clock::time_point now)
    : terms_(terms),
      wires_(wires),
      now_(now),
      last_tick_(now),
      ping_interval_(std::clamp<Clock::duration>(terms.timeout / 8, tick_interval / 2, 1s)),
      directory_(terms, std::move(own)) {}

// ---- Opening ----

void Overlay::introduce_next(Card card) {
  directory_.append(std::move(card));
  reach(directory_.informant());
  ask_for_cards();
  hand_out_cards();
}

bool Overlay::is_open() const {
  if (terms_.process_count == 1) return true;
  const auto next = neighbours_.find(directory_.after(1));
  return directory_.is_complete() && next != neighbours_.end() && next->second.was_greeted;
}

int Overlay::awaited() const {
  const bool asks = directory_.known() > 1 && !directory_.is_complete();
  return asks ? directory_.informant() : directory_.after(1);
}

std::string Overlay::trouble_with(int process) const {
  const auto found = neighbours_.find(process);
  return found == neighbours_.end() ? "" : found->second.trouble;
}

void Overlay::ask_for_cards() {
  if (directory_.is_complete() || directory_.known() == 1) return;
  reach(directory_.informant());
  if (const auto link = greeted_link(directory_.informant())) {
    wires_.write(*link, framed(WantCards{directory_.wanted()}));
  }
}

void Overlay::hand_out_cards() {
  for (auto& [id, link] : links_) {
    if (link.cards_wanted == 0 || link.cards_wanted > directory_.known()) continue;
    wires_.write(id, framed(directory_.first(std::exchange(link.cards_wanted, 0))));
  }
}

// ---- From the wires ----

void Overlay::admitted(LinkId id) {
  links_[id].is_admitted = true;
  wires_.write(id, framed(Hello{terms_.process}));
  for (const int process : fates_.deaths()) wires_.write(id, framed(fates_.of(process)));
  for (const auto& [process, entry] : fates_.entries()) {
    if (entry.fate.state != State::dead) wires_.write(id, framed(entry.fate));
  }
}

void Overlay::received(LinkId id, std::string_view bytes) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  Link& link = found->second;
  link.input.append(bytes);
  std::string_view rest = link.input;
  try {
    while (std::optional<Frame> frame = take_frame(rest)) {
      if (link.is_greeted == std::holds_alternative<Hello>(*frame)) reject_malformed();
      std::visit([&](auto& held) { this->handle(id, held); }, *frame);
    }
  } catch (const Failure& malformed) {
    wires_.cut(id);
    return ended(id, Ending::broken, malformed.what());
  }
  link.input.erase(0, link.input.size() - rest.size());
  if (link.input.empty()) link.input.shrink_to_fit();
  if (!link.is_greeted) return;
  Neighbour& neighbour = neighbours_[link.process];
  neighbour.heard_at = now_;
  neighbour.asked_at.reset();
  neighbour.is_silent = false;
}

void Overlay::ended(LinkId id, Ending ending, const std::string& why) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  const int process = found->second.process;
  const bool was_greeted = found->second.is_greeted;
  links_.erase(found);
  if (process < 0) return;
  Neighbour& neighbour = neighbours_[process];
  std::erase(neighbour.links, id);
  neighbour.trouble = why;
  // One that leaves says so first, and that outranks these.
  if (ending == Ending::closed && was_greeted) {
    learn({process, State::dead});
  } else if (ending == Ending::refused) {
    learn({process, neighbour.was_greeted ? State::dead : State::vanished});
  } else {
    reach(process);  // a death resets a link that had unread bytes, and then the call is refused
  }
}

void Overlay::tick() {
  // If this process was held up itself, the answers may be waiting to be read.
  const bool was_held_up = now_ - std::exchange(last_tick_, now_) > ping_interval_ + tick_interval;
  if (directory_.is_complete()) mend_ring();
  for (auto& [process, neighbour] : neighbours_) {
    if (was_held_up && neighbour.asked_at && !neighbour.is_silent) neighbour.asked_at = now_;
    if (!fates_.of(process).is_final()) probe(process, neighbour);
  }
}

void Overlay::handle(LinkId id, const Hello& hello) {
  require_process(hello.process);
  Link& link = links_[id];
  if (hello.process == terms_.process) reject_malformed();
  if (link.process >= 0 && link.process != hello.process) reject_malformed();
  Neighbour& neighbour = neighbours_[hello.process];
  if (link.process < 0) neighbour.links.push_back(id);
  link.process = hello.process;
  link.is_greeted = neighbour.was_greeted = true;
  if (hello.process == directory_.informant()) ask_for_cards();
  if (!neighbour.backlog.empty()) wires_.write(id, std::exchange(neighbour.backlog, {}));
}

void Overlay::handle(LinkId id, const Ping& ping) {
  if (!ping.is_answer) wires_.write(id, framed(Ping{true}));
}

void Overlay::handle(LinkId id, const WantCards& wish) {
  if (wish.count < 1 || wish.count > terms_.process_count) reject_malformed();
  links_[id].cards_wanted = wish.count;
  hand_out_cards();
}

void Overlay::handle(LinkId id, Cards& list) {
  // It may be a second answer, where two processes have called each other.
  if (directory_.is_complete() || links_[id].process != directory_.informant()) return;
  if (std::ssize(list.cards) != directory_.wanted()) reject_malformed();
  for (std::size_t i = 1; i < list.cards.size(); ++i) directory_.append(std::move(list.cards[i]));
  ask_for_cards();
  hand_out_cards();
}

void Overlay::handle(LinkId id, const Fate& fate) {
  require_process(fate.process);
  if (fate.state > State::left) reject_malformed();
  if (fate.process != terms_.process) {
    learn(fate, id);
  } else if (fate.state == State::silent) {
    learn({terms_.process, State::running, fate.version + 1});
  }
}

void Overlay::handle(LinkId /*id*/, const Routed& routed) {
  require_process(routed.from);
  require_process(routed.to);
  route(routed);
}

// Links keep order and each process passes a message on before it reads the next, so one sender's
// arrive in order, and after all that the sender had heard. But one can overtake another on a new
// link.
void Overlay::handle(LinkId id, const Flooded& flooded) {
  require_process(flooded.from);
  if (flooded.from == terms_.process || !floods_seen_[flooded.from].add(flooded.number)) return;
  letters_.push_back({flooded.from, unpack_message(flooded.message)});
  flood(flooded, id);
}

void Overlay::require_process(int process) const {
  if (process < 0 || process >= terms_.process_count) reject_malformed();
}

// ---- Keeping the links ----

Overlay::Neighbour& Overlay::reach(int process) {
  Neighbour& neighbour = neighbours_[process];
  const Card* card = directory_.card_of(process);
  if (!neighbour.links.empty() || card == nullptr || now_ < neighbour.next_call ||
      fates_.of(process).is_final()) {
    return neighbour;
  }
  const LinkId id = wires_.call(*card);
  links_[id].process = process;
  neighbour.links.push_back(id);
  neighbour.next_call = now_ + pause_between_calls;
  if (!neighbour.asked_at) neighbour.asked_at = now_;
  return neighbour;
}

void Overlay::mend_ring() {
  std::int64_t steps = 0;
  for (std::int64_t stride = 1; stride < terms_.process_count; stride *= 2) {
    bool is_first = true;
    for (steps = std::max(steps, stride); steps < terms_.process_count; ++steps) {
      const int process = directory_.after(steps);
      const PeerState state = state_of(process);
      if (state != PeerState::running && state != PeerState::silent) continue;
      // A silent one keeps its link, on which its death would show, but carries nothing.
      if (std::exchange(is_first, false) || state == PeerState::running) reach(process);
      if (state == PeerState::running) break;
    }
  }
}

void Overlay::probe(int process, Neighbour& neighbour) {
  reach(process);
  if (!neighbour.asked_at) {
    const auto link = greeted_link(process);
    if (!link || now_ - neighbour.heard_at < ping_interval_) return;
    wires_.write(*link, framed(Ping{}));
    neighbour.asked_at = now_;
  } else if (!neighbour.is_silent &&
             now_ - *neighbour.asked_at >= intervals_to_answer * ping_interval_) {
    neighbour.is_silent = true;
    learn({process, State::silent, fates_.of(process).version});
  }
}

void Overlay::learn(const Fate& fate, std::optional<LinkId> source) {
  if (fates_.merge(fate, now_)) flood(fate, source);
}

void Overlay::announce_end(State state, int exit_status) {
  if (!fates_.of(terms_.process).is_final()) learn({terms_.process, state, 0, exit_status});
}

PeerState Overlay::state_of(int process) const {
  const Fate fate = fates_.of(process);
  if (fate.is_final()) return fate.state == State::dead ? PeerState::dead : PeerState::left;
  const auto neighbour = neighbours_.find(process);
  const bool is_silent_here = neighbour != neighbours_.end() && neighbour->second.is_silent;
  return is_silent_here || fate.state == State::silent ? PeerState::silent : PeerState::running;
}

Clock::duration Overlay::silence_of(int process) const {
  if (state_of(process) != PeerState::silent) return {};
  const auto neighbour = neighbours_.find(process);
  if (neighbour != neighbours_.end() && neighbour->second.is_silent) {
    return now_ - neighbour->second.asked_at.value_or(now_);
  }
  return now_ - fates_.entries().at(process).since + intervals_to_answer * ping_interval_;
}

// ---- Messages ----

void Overlay::send(int process, const Message& message) {
  if (process < 0 || process >= terms_.process_count) return;
  route({terms_.process, process, pack(message)});
}

void Overlay::send_to_all(const Message& message) {
  std::string packed = pack(message);
  flood(Flooded{terms_.process, ++last_flooded_, std::move(packed)}, {});
  letters_.push_back({terms_.process, message});
}

std::optional<Overlay::Letter> Overlay::take_letter() {
  if (letters_.empty()) return std::nullopt;
  Letter letter = std::move(letters_.front());
  letters_.pop_front();
  return letter;
}

void Overlay::flood(const Frame& frame, std::optional<LinkId> source) {
  const std::string bytes = framed(frame);
  for (const auto& [id, link] : links_) {
    if (link.is_admitted && id != source) wires_.write(id, bytes);
  }
}

void Overlay::route(const Routed& routed) {
  if (routed.to == terms_.process) {
    letters_.push_back({routed.from, unpack_message(routed.message)});
  } else if (fates_.of(routed.to).is_final()) {
    return;
  } else if (const auto link = next_hop(routed.to)) {
    wires_.write(*link, framed(routed));
  } else if (std::string& backlog = reach(routed.to).backlog; backlog.size() < longest_frame) {
    backlog += framed(routed);
  }
}

std::optional<LinkId> Overlay::greeted_link(int process) const {
  const auto neighbour = neighbours_.find(process);
  if (neighbour == neighbours_.end()) return std::nullopt;
  for (const LinkId id : neighbour->second.links) {
    if (links_.at(id).is_greeted) return id;
  }
  return std::nullopt;
}

// Each hop gets closer on the ring, so no message goes round in circles.
std::optional<LinkId> Overlay::next_hop(int destination) const {
  if (const auto direct = greeted_link(destination)) return direct;
  const auto distance = [&](int process) {
    const int apart = std::abs(process - destination);
    return std::min(apart, terms_.process_count - apart);
  };
  std::optional<LinkId> best;
  int least = distance(terms_.process);
  for (const auto& [process, neighbour] : neighbours_) {
    if (distance(process) >= least || state_of(process) != PeerState::running) continue;
    if (neighbour.asked_at && now_ - *neighbour.asked_at > ping_interval_) continue;
    if (const auto link = greeted_link(process)) {
      best = link;
      least = distance(process);
    }
  }
  return best;
}

}  // namespace rw::control
