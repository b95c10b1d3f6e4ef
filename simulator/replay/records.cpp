// From Rankwise's own records to a recording. Once a hang has been ended, by a timeout or by the
// watchdog, ranks unwind, close and exit. That aftermath is no cause, and is cut off here.
#include "replay/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <span>

#include "engine/model_names.hpp"
#include "platform/supervisor.hpp"

namespace rw::replay {
namespace {

using record::Ending;
using record::Event;
using record::History;
using record::Member;
using record::Wait;

constexpr std::uint64_t never = ~std::uint64_t{0};
constexpr std::uint32_t no_seat = ~std::uint32_t{0};
constexpr std::size_t most_errors_quoted = 3;

bool is_broken(const Member& member) {
  return member.failure != RW_OK && member.failure != RW_ERROR_MISMATCH;
}

bool was_stopped_from_outside(const Ending& ending) {
  const std::set<int> usual{SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGKILL, SIGUSR1, SIGUSR2, SIGXCPU};
  return ending.kind == Ending::Kind::signalled && usual.contains(ending.code);
}

bool failed_by_itself(const Ending& ending) {
  return ending.kind == Ending::Kind::exited
             ? ending.code != 0
             : ending.kind == Ending::Kind::signalled && !was_stopped_from_outside(ending);
}

std::string describe(const Ending& ending) {
  if (ending.kind == Ending::Kind::vanished) {
    return "ended with no last word, as after kill -9, _exit or the loss of a host";
  }
  const bool is_signal = ending.kind == Ending::Kind::signalled;
  return ChildExit{0, is_signal ? 0 : ending.code, is_signal ? ending.code : 0}.describe();
}

bool was_cut_off(const Event& event) {
  return event.state == Event::State::failed && event.failure != RW_ERROR_MISMATCH;
}

// The groups whose failure would make the rank a victim. If it has carried on in groups that it
// opened after its last failed call, as with `shrink`, those are the only ones.
std::span<const Member> present_members(const History& history) {
  const auto& events = history.events;
  const auto since = std::find_if(events.rbegin(), events.rend(), was_cut_off).base();
  if (since == events.begin()) return history.members;
  std::uint32_t first_new = 0;
  for (const Event& event : std::span(events.begin(), since)) {
    first_new = std::max(first_new, event.member + 1);
  }
  const bool has_carried_on = std::any_of(since, events.end(), [&](const Event& event) {
    return event.member >= first_new && event.state == Event::State::done &&
           event.kind != Event::Kind::close;
  });
  return std::span(history.members).subspan(has_carried_on ? first_new : 0);
}

// Takes a call that is cut off out of the counts.
void uncount(const Event& event, Seat& seat) {
  const Call& call = event.call;
  if (!is_transfer(call.kind)) {
    seat.collectives = std::min(seat.collectives, event.sequence);
    return;
  }
  const auto traffic =
      std::ranges::lower_bound(seat.traffic, call.peer, {}, &record::Traffic::peer);
  if (traffic == seat.traffic.end() || traffic->peer != call.peer) return;
  std::uint64_t& count = call.kind == RW_OP_SEND ? traffic->sends : traffic->recvs;
  count = std::min(count, event.sequence);
  (call.kind == RW_OP_SEND ? traffic->send_tags : traffic->recv_tags) -=
      record::tag_digest(call.tag);
}

class Groups {
 public:
  explicit Groups(Recording& recording) : recording_(recording) {}

  // Ranks that disagree on a new group's members give it one id all the same.
  std::size_t index_of(const Member& member) {
    const GroupIdentity& identity = member.group;
    std::vector<RecordedGroup>& groups = recording_.groups;
    std::vector<std::size_t>& namesakes = by_id_[identity.id];
    for (const std::size_t index : namesakes) {
      const GroupIdentity& other = groups[index].identity;
      if (other.size == identity.size && other.world_ranks == identity.world_ranks) return index;
    }
    namesakes.push_back(groups.size());
    groups.push_back({identity, model_of(member.backend)});
    return namesakes.back();
  }

 private:
  Model model_of(const std::string& backend) {
    if (const auto model = sim::model_named(backend)) return *model;
    if (unmodelled_.insert(backend).second) {
      recording_.notes.push_back(
          fmt::format("the backend \"{}\" has no model, so Gloo's stands in for it", backend));
    }
    return Model::gloo;
  }

  Recording& recording_;
  std::map<std::uint64_t, std::vector<std::size_t>> by_id_;
  std::set<std::string> unmodelled_;
};

class TraceBuilder {
 public:
  explicit TraceBuilder(const History& history) : history_(history) {
    trace_.rank = history.rank;
    trace_.process = history.process;
    trace_.has_every_seat = history.whole_from == 0 && !history.damaged;
    find_stops();
  }

  Trace build(Groups& groups) {
    add_seats(groups);
    add_steps();
    for (const auto& [thread, wait] : stops_) add_block(*wait);
    set_fate();
    return std::move(trace_);
  }

  /// Whether the job's failure reached it in a wait.
  [[nodiscard]] bool was_stopped() const { return !stops_.empty(); }

 private:
  // Each thread's first wait that it never got past.
  void find_stops() {
    std::map<std::uint32_t, std::uint64_t> last_success;  // by thread, in a group that is sound
    for (const Event& event : history_.events) {
      if (was_cut_off(event)) trouble_ = std::min(trouble_, event.index);
      if (event.kind == Event::Kind::call && event.state == Event::State::done &&
          !is_broken(history_.members[event.member])) {
        last_success[event.thread] = event.index + 1;
      }
    }
    for (const Wait& wait : history_.waits) {
      if (wait.timeout_ns >= 0) continue;
      const bool has_ended = wait.state != Wait::State::blocked;
      if (wait.state == Wait::State::failed && !is_broken(history_.members[wait.member])) continue;
      if (has_ended && last_success[wait.thread] > wait.after) {
        has_recovered_ = true;
        continue;
      }
      const Wait*& first = stops_[wait.thread];
      if (first == nullptr || wait.after < first->after) first = &wait;
      if (has_ended) trouble_ = std::min(trouble_, wait.after);
    }
  }

  void add_seats(Groups& groups) {
    const std::size_t count = history_.members.size();
    std::vector<std::uint64_t> closed_at(count, 0);
    std::vector<std::uint64_t> collectives_shown(count, 0);
    for (const Event& event : history_.events) {
      if (event.kind == Event::Kind::close) closed_at[event.member] = event.index;
      if (event.kind == Event::Kind::call && !is_transfer(event.call.kind)) {
        collectives_shown[event.member] = event.sequence + 1;
      }
    }
    std::set<std::size_t> taken;
    for (std::size_t i = 0; i < count; ++i) {
      const Member& member = history_.members[i];
      const std::size_t group = groups.index_of(member);
      const bool lacks_latest = history_.damaged && collectives_shown[i] < member.collectives;
      if (lacks_latest || member.group.world_rank(member.rank) != history_.rank ||
          !taken.insert(group).second) {
        seat_of_.push_back(no_seat);
        trace_.has_every_seat = false;
        continue;
      }
      const bool is_aftermath = closed_at[i] >= trouble_ && (was_stopped() || !has_recovered_);
      seat_of_.push_back(static_cast<std::uint32_t>(trace_.seats.size()));
      trace_.seats.push_back({group, member.rank, member.collectives, member.traffic,
                              member.closed && !is_broken(member) && !is_aftermath,
                              member.failure == RW_ERROR_TIMEOUT});
    }
  }

  void add_steps() {
    trace_.steps.reserve(history_.events.size());
    std::uint64_t last_stop = 0;
    for (const auto& [thread, wait] : stops_) last_stop = std::max(last_stop, wait->after);
    for (const Event& event : history_.events) {
      const bool is_call = event.kind == Event::Kind::call;
      const std::uint32_t seat = seat_of_[event.member];
      if (seat == no_seat || (!is_call && event.kind != Event::Kind::stream_wait)) continue;
      const auto stop = stops_.find(event.thread);
      if (stop != stops_.end() && event.index >= stop->second->after) {
        if (is_call) uncount(event, trace_.seats[seat]);
        continue;
      }
      if (is_call && !is_transfer(event.call.kind) && was_cut_off(event)) {
        trace_.seats[seat].has_failed_collective = true;
      }
      const bool has_ended =
          event.state == Event::State::done || event.failure == RW_ERROR_MISMATCH;
      if (was_stopped() && event.index >= last_stop && event.index < trouble_) {
        trace_.has_busy_thread = true;
      }
      trace_.steps.push_back({is_call ? &event.call : nullptr, event.sequence, event.call.number,
                              event.batch, event.stream, seat,
                              has_ended || !is_call ? Outcome::done : Outcome::unfinished,
                              event.abridged});
    }
  }

  void add_block(const Wait& wait) {
    const std::uint32_t seat = seat_of_[wait.member];
    if (wait.abridged || history_.damaged || seat == no_seat) return;
    if (wait.kind != Wait::Kind::stream) {
      const bool is_start = wait.kind == Wait::Kind::start;
      trace_.blocks.push_back(
          {is_start ? Block::Until::peers_issue : Block::Until::any_ends, wait.batches});
      return;
    }
    Block& block = trace_.blocks.emplace_back();
    for (const Step& step : trace_.steps) {
      const bool is_on_stream = wait.stream == 0 ? step.seat == seat : step.stream == wait.stream;
      if (is_on_stream && (step.call == nullptr || step.outcome != Outcome::done)) {
        block.batches.push_back(step.batch);
      }
    }
  }

  void set_fate() {
    const Ending& ending = history_.ending;
    if (ending.kind == Ending::Kind::running) {
      trace_.may_act_yet = std::ranges::none_of(stops_, [&](const auto& stop) {
        return is_broken(history_.members[stop.second->member]);
      });
      return;
    }
    const bool vanished = ending.kind == Ending::Kind::vanished;
    trace_.state = vanished ? "vanished" : was_stopped_from_outside(ending) ? "stopped" : "ended";
    if (vanished || was_stopped_from_outside(ending)) return;
    const std::span<const Member> members = present_members(history_);
    const bool fails_anew = members.size() < history_.members.size() && failed_by_itself(ending);
    const bool is_victim =
        (trouble_ != never && !fails_anew) || std::ranges::any_of(members, is_broken);
    if (is_victim) return;
    const bool saw_mismatch = std::ranges::count(members, RW_ERROR_MISMATCH, &Member::failure) > 0;
    if (failed_by_itself(ending) && !saw_mismatch) {
      trace_.fate = Trace::Fate::failed;
      trace_.failure = "it " + describe(ending);
    } else if (!was_stopped()) {
      trace_.fate = Trace::Fate::exited;
    }
  }

  const History& history_;
  Trace trace_;
  std::vector<std::uint32_t> seat_of_;          // each member
  std::map<std::uint32_t, const Wait*> stops_;  // by thread
  std::uint64_t trouble_ = never;               // the index from which on the job had failed
  bool has_recovered_ = false;                  // as with `shrink`
};

// The ranks that others name as lost. If none is named, the only one that can be meant.
std::set<int> ranks_lost(const std::vector<History>& histories) {
  std::set<int> named;
  std::set<int> silent;
  bool is_any_lost = false;
  for (const History& history : histories) {
    for (const Member& member : history.members) {
      if (member.failure != RW_ERROR_PEER_LOST) continue;
      is_any_lost = true;
      if (member.lost_rank >= 0) named.insert(member.lost_rank);
    }
    if (history.ending.kind == Ending::Kind::vanished &&
        std::ranges::none_of(present_members(history), is_broken)) {
      silent.insert(history.rank);
    }
  }
  return named.empty() && is_any_lost && silent.size() == 1 ? silent : named;
}

// One that timed out or lost a peer itself, and only then went away, is not to blame. Nor is one
// of many that a launcher or a scheduler stopped.
bool is_to_blame(const History& history, bool was_stopped, std::size_t stopped_processes) {
  const Ending& ending = history.ending;
  const std::span<const Member> members = present_members(history);
  for (const Member& member : members) {
    if (member.failure != RW_OK && member.failure != RW_ERROR_ABORTED) return false;
  }
  if (was_stopped_from_outside(ending)) return stopped_processes == 1;
  if (ending.kind == Ending::Kind::vanished) {
    return std::ranges::none_of(members, is_broken) &&
           !std::ranges::all_of(members, &Member::closed);
  }
  return failed_by_itself(ending) && !was_stopped;
}

// From the error's own words, since the late rank's record shows only that it made its call.
std::string find_standing(const std::vector<History>& histories) {
  const auto between = [](const std::string& text, std::size_t begin, std::size_t end) {
    return text.substr(begin, end - begin);
  };
  for (const History& history : histories) {
    for (const Member& member : history.members) {
      if (member.failure != RW_ERROR_TIMEOUT) continue;
      const std::string& text = member.failure_text;
      const std::string start = fmt::format("when rank {} timed out, ", history.rank);
      constexpr std::string_view heading = "\nnote: ";
      const std::size_t note = text.find(heading);
      const std::size_t end = note == text.npos ? note : text.find('\n', note + 1);
      if (end != text.npos && text.find(" waits for ", note) < end) {
        std::string standing = between(text, note + heading.size(), end);
        return start + standing.replace(standing.rfind(" waits for "), 6, " was waiting");
      }
      const std::size_t silence = text.find(" not answering");
      const std::size_t ranks = text.rfind("(rank", silence);
      if (silence != text.npos && ranks != text.npos) {
        return start + between(text, ranks + 1, text.rfind(' ', silence - 1)) + " did not answer";
      }
    }
  }
  return {};
}

void add_doubts(Recording& recording) {
  std::map<std::string, std::vector<int>> ranks_by_doubt;
  std::vector<std::string> errors;
  bool has_wrapped = false;
  for (const History& history : recording.histories) {
    const auto add = [&](const std::string& doubt) {
      std::vector<int>& ranks = ranks_by_doubt[doubt];
      if (ranks.empty() || ranks.back() != history.rank) ranks.push_back(history.rank);
    };
    const Ending& ending = history.ending;
    const bool is_cut_short = ending.kind == Ending::Kind::vanished &&
                              !std::ranges::all_of(history.members, &Member::closed);
    if (is_cut_short || ending.kind == Ending::Kind::signalled || failed_by_itself(ending)) {
      add("the process " + describe(ending));
    }
    if (history.damaged) add("the record is damaged, and may lack calls");
    for (const Event& event : history.events) {
      if (event.kind != Event::Kind::open || event.state == Event::State::done) continue;
      add(fmt::format("group \"{}\" had not finished opening",
                      history.members[event.member].group.name));
    }
    const auto failed = std::ranges::find_if(
        history.members, [](const Member& member) { return member.failure != RW_OK; });
    if (failed != history.members.end() && errors.size() < most_errors_quoted) {
      const std::string& text = failed->failure_text;
      errors.push_back(fmt::format("a call of rank {} failed{}{}", history.rank,
                                   text.empty() ? "" : ": ", text.substr(0, text.find('\n'))));
    }
    has_wrapped = has_wrapped || history.whole_from > 0;
  }
  recording.doubts = std::move(errors);
  for (const auto& [doubt, ranks] : ranks_by_doubt) {
    recording.doubts.push_back(describe_ranks(ranks) + ": " + doubt);
  }
  if (has_wrapped) {
    recording.notes.emplace_back(
        "the records hold only the latest calls; RANKWISE_RECORD_CALLS sets how many");
  }
}

}  // namespace

Recording from_histories(int size, std::vector<History> histories) {
  Recording recording;
  recording.size = size;
  recording.histories = std::move(histories);
  const std::set<int> lost = ranks_lost(recording.histories);
  std::set<std::uint64_t> stopped_processes;
  for (const History& history : recording.histories) {
    if (was_stopped_from_outside(history.ending)) stopped_processes.insert(history.process);
  }
  Groups groups(recording);
  for (const History& history : recording.histories) {
    TraceBuilder builder(history);
    Trace& trace = recording.traces.emplace_back(builder.build(groups));
    if (trace.fate == Trace::Fate::unknown && lost.contains(history.rank) &&
        is_to_blame(history, builder.was_stopped(), stopped_processes.size())) {
      trace.fate = Trace::Fate::lost;
      trace.failure = "it " + describe(history.ending);
    }
  }
  add_doubts(recording);
  recording.at_timeout = find_standing(recording.histories);
  return recording;
}

}  // namespace rw::replay
