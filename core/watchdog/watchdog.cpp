#include "watchdog/watchdog.hpp"

#include <algorithm>

namespace rw::watchdog {
namespace {

using namespace std::chrono_literals;
using control::Peers;
using Clock = control::Clock;

// How long a caller is kept for a survey or an audit, which takes a few ticks if all is well.
constexpr Clock::duration time_to_conclude = 3s;
// Likewise if its calls are pending, since the others may never make theirs.
constexpr Clock::duration time_to_abandon = 500ms;

constexpr std::size_t most_warnings = 32;
constexpr std::size_t most_cases = 256;

// Up to this many processes, a farewell goes to all. Beyond, to the next few members and then to
// ever further ones, so that a member who stays always hears from one who has left.
constexpr int most_told_farewell = 32;
constexpr int nearest_witnesses = 4;

constexpr std::string_view standing_heading = "\nnote: ";

bool includes(const GroupIdentity& wide, const GroupIdentity& narrow) {
  std::set<int> ranks;
  for (int rank = 0; rank < narrow.size; ++rank) ranks.insert(narrow.world_rank(rank));
  for (int rank = 0; rank < wide.size; ++rank) ranks.erase(wide.world_rank(rank));
  return ranks.empty();
}

bool has_dead_member(const GroupIdentity& group, const Peers& peers) {
  for (int rank = 0; rank < group.size; ++rank) {
    const int process = peers.process_of(group.world_rank(rank));
    if (process >= 0 && peers.state_of(process) == control::PeerState::dead) return true;
  }
  return false;
}

}  // namespace

/// Takes the lock. It calls out, and lets go of members, only without it: a member that fails has
/// `explain` called, and the last reference to one may be the last to this.
class Watchdog::Listening final : public control::Listener {
 public:
  Listening(Watchdog& owner, std::list<Job>::iterator job) : owner_(owner), job_(job) {}
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;

  ~Listening() override {
    const std::lock_guard lock(owner_.mutex_);
    owner_.jobs_.erase(job_);
  }

  void tick(Peers& peers) override {
    attend(peers, [&](auto& /*lock*/) { owner_.tick(*job_, peers); });
  }

  void receive(Peers& peers, int from, std::string_view bytes) override {
    const Message message = decode_message(bytes);
    attend(peers, [&](auto& /*lock*/) {
      std::visit([&](const auto& held) { owner_.hear(*job_, peers, from, held); }, message);
    });
  }

  void closing(Peers& peers, const control::Member& member) override {
    attend(peers, [&](std::unique_lock<std::mutex>& lock) {
      owner_.finish_business(*job_, peers, member, lock);
      owner_.say_farewell(*job_, peers, member);
    });
  }

  void explain(const control::Member& member, bool is_deserted, Failure& cause) override {
    const std::lock_guard lock(owner_.mutex_);
    owner_.explain(*job_, member.group().id, is_deserted, cause);
  }

 private:
  template <class Body>
  void attend(Peers& peers, const Body& body) {
    const Members members = peers.members();
    std::unique_lock lock(owner_.mutex_);
    owner_.take_posts(*job_, members);
    body(lock);
    const auto groups = std::exchange(job_->groups_to_end, {});
    lock.unlock();
    for (const auto& [group, failure] : groups) peers.fail_group(group, failure);
    owner_.changed_.notify_all();
  }

  Watchdog& owner_;
  std::list<Job>::iterator job_;
};

std::shared_ptr<control::Listener> Watchdog::watch(Terms terms) {
  const std::lock_guard lock(mutex_);
  return std::make_shared<Listening>(*this, jobs_.insert(jobs_.end(), Job{std::move(terms)}));
}

// A post is given up by `say_farewell`, and stays empty until its member has gone from the list.
void Watchdog::take_posts(Job& job, const Members& members) {
  std::set<Place> listed;
  for (const auto& member : members) {
    const Place place{member->group().id, member->rank()};
    listed.insert(place);
    if (job.posts.contains(place)) continue;
    std::shared_ptr<record::Source> recorder = surroundings_.recorder_of(*member);
    if (!recorder) continue;
    Post& post = job.posts.emplace(place, Post{std::move(recorder)}).first->second;
    if (job.terms.audits && member->group().size > 1)
      post.audit.emplace(member->group(), place.second);
  }
  std::erase_if(job.posts, [&](const auto& post) {
    return !post.second.recorder && !listed.contains(post.first);
  });
}

std::vector<record::Source*> Watchdog::recorders() const {
  std::vector<record::Source*> all;
  for (const Job& job : jobs_) {
    for (const auto& [place, post] : job.posts) {
      record::Source* recorder = post.recorder.get();
      if (recorder != nullptr && std::ranges::count(all, recorder) == 0) all.push_back(recorder);
    }
  }
  return all;
}

void Watchdog::tick(Job& job, Peers& peers) {
  const Clock::time_point now = surroundings_.now();
  if (now - looked_at_ >= control::tick_interval / 2) look_for_overdue(looked_at_ = now);
  for (auto& [place, post] : job.posts) {
    if (post.audit) post.audit->read(*post.recorder);
  }
  audit(job, peers);
  survey(job, peers);
}

void Watchdog::look_for_overdue(Clock::time_point now) {
  Overdue::Patience patience;
  for (const Job& job : jobs_) {
    for (const auto& [place, post] : job.posts) {
      patience[place.first] = now < post.hasty_until ? post.hasty_patience : job.terms.patience;
    }
  }
  const std::vector<record::Source*> all = recorders();
  overdue_.look(std::vector<const record::Source*>(all.begin(), all.end()), patience, now);
  for (Job& job : jobs_) {
    for (auto& [place, post] : job.posts) {
      if (overdue_.has(place.first)) post.overdue_at = now;
      if (now - post.overdue_at > time_to_abandon) post.standing.clear();
    }
  }
  const std::optional<std::uint64_t> group = overdue_.due(now);
  if (!group) return;

  // A framework opens each group as a job, and a deadlock may span them: the widest is asked.
  const auto has_post = [](const auto& suits) {
    return [&suits](const Job& job) { return std::ranges::any_of(job.posts, suits); };
  };
  const record::Source* recorder = nullptr;
  const auto is_of_group = [&](const auto& post) {
    recorder = post.second.recorder.get();
    return post.first.first == *group;
  };
  const auto shares_recorder = [&](const auto& post) {
    return post.second.recorder.get() == recorder;
  };
  Job* widest = &*std::ranges::find_if(jobs_, has_post(is_of_group));
  for (Job& job : jobs_) {
    if (job.terms.world.size > widest->terms.world.size && has_post(shares_recorder)(job) &&
        includes(job.terms.world, widest->terms.world)) {
      widest = &job;
    }
  }
  widest->surveyor.request({}, now);
}

void Watchdog::audit(Job& job, Peers& peers) {
  const Clock::time_point now = surroundings_.now();
  for (auto& [place, post] : job.posts) {
    if (!post.audit) continue;
    post.audit->send_what_is_ready(peers);
    if (const auto turn = post.audit->suspect(now); turn && find_case(place.first) == nullptr) {
      job.surveyor.request({0, turn}, now);
    }
  }
}

void Watchdog::survey(Job& job, Peers& peers) {
  std::optional<Surveyor::Result> result = job.surveyor.advance(peers, surroundings_.now());
  if (!result) return;
  Outcome& outcome = result->outcome;
  if (outcome.verdict) {
    const bool is_news = std::ranges::any_of(outcome.verdict->endings, [&](const auto& ending) {
      const Case* known = find_case(ending.group);
      return known == nullptr || !known->finding;
    });
    if (is_news && result->is_on_gpu) surroundings_.print("rankwise: " + outcome.verdict->text);
  } else if (result->question.suspect) {
    for (auto& [place, post] : job.posts) {
      if (post.audit) post.audit->acquit(*result->question.suspect);
    }
  }
  if (outcome.standing) warn(outcome);
  peers.send_to_all(encode_message(outcome));
  hear(job, peers, peers.process(), outcome);
}

void Watchdog::warn(Outcome& outcome) {
  if (outcome.failed_group != 0 || surroundings_.now() < quiet_until_) return;
  const Standing& standing = *outcome.standing;
  if (warned_of_.size() >= 2 * most_warnings || warned_of_.contains(standing.occasion) ||
      warned_of_.contains(standing.pattern) ||
      !(standing.lacks_ranks || overdue_.is_long_overdue(surroundings_.now()))) {
    return;
  }
  surroundings_.print("rankwise: warning: " + standing.text +
                      "\nnote: no fault is proved, so the job goes on until its timeout");
  outcome.was_warned = true;
}

void Watchdog::hear(Job& job, Peers& peers, int from, const Ask& ask) {
  const Clock::time_point now = surroundings_.now();
  job.surveyor.hear(peers, from, ask, now);
  if (ask.is_first) overdue_.postpone(now);
  peers.send(from, encode_message(encode_statement(make_statement(ask.question), ask.round)));
}

Statement Watchdog::make_statement(const Question& question) const {
  Statement statement;
  std::vector<std::uint32_t> blocked;
  bool is_opening = false;
  for (const record::Source* recorder : recorders()) {
    std::vector<record::Event> wanted;
    for (const Job& job : jobs_) {
      for (const auto& [place, post] : job.posts) {
        if (post.recorder.get() != recorder) continue;
        for (const auto& [rank, farewell] : post.farewells) statement.departed.push_back(farewell);
        if (!post.audit || !question.suspect || place.first != question.suspect->lane.group)
          continue;
        wanted = post.audit->calls_up_to(*question.suspect);
      }
    }
    record::History& history = statement.ranks.emplace_back(recorder->snapshot());
    is_opening |= std::ranges::any_of(history.events, [](const record::Event& event) {
      return event.kind == record::Event::Kind::open &&
             event.state == record::Event::State::pending;
    });
    condense(history, wanted);
    for (const record::Wait& wait : history.waits) {
      if (blocks(wait)) blocked.push_back(wait.thread);
    }
  }
  statement.is_mid_batch = surroundings_.is_mid_batch();
  statement.overdue = overdue_.batches();
  for (const Case& known : cases_) {
    if (known.finding) statement.condemned.push_back(known.group);
  }
  // A thread that opens a group bears the name of the backend's threads meanwhile.
  if (is_opening) statement.free_thread = "opening";
  if (!is_opening && !blocked.empty())
    statement.free_thread = surroundings_.find_free_thread(blocked);
  return statement;
}

void Watchdog::hear(Job& job, Peers& peers, int from, const Answer& answer) {
  job.surveyor.hear(from, answer);
  survey(job, peers);
}

void Watchdog::hear(Job& job, Peers& /*peers*/, int /*from*/, const Outcome& outcome) {
  job.surveyor.hear(outcome, surroundings_.now());
  if (outcome.failed_group != 0) open_case(outcome.failed_group).open_until = {};
  if (outcome.verdict) accept(*outcome.verdict, outcome.failed_group);
  if (!outcome.standing) return;
  for (Job& any : jobs_) {
    for (auto& [place, post] : any.posts) {
      if (overdue_.has(place.first)) post.standing = outcome.standing->text;
    }
  }
  if (outcome.was_warned && warned_of_.size() < 2 * most_warnings) {
    warned_of_.insert({outcome.standing->occasion, outcome.standing->pattern});
  }
}

void Watchdog::accept(const Verdict& verdict, std::uint64_t failed_group) {
  Failure failure(verdict.is_absence ? RW_ERROR_PEER_LOST : RW_ERROR_ABORTED, verdict.text);
  failure.finding_kind = verdict.finding_kind;
  failure.finding_json = verdict.finding_json;
  for (const Verdict::Ending& ending : verdict.endings) {
    Case& known = open_case(ending.group);
    if (known.finding) continue;
    known.finding = failure;
    known.open_until = {};
    for (Job& job : jobs_) {
      if (ending.group != failed_group && job.posts.contains({ending.group, ending.rank})) {
        job.groups_to_end.emplace_back(ending.group, failure);
      }
    }
  }
  for (record::Source* recorder : recorders()) recorder->save_soon();
}

void Watchdog::hear(Job& job, Peers& /*peers*/, int /*from*/, const Farewell& farewell) {
  const record::History history = record::decode_history(farewell.history);
  for (const record::Member& member : history.members) {
    const auto post = job.posts.lower_bound({member.group.id, 0});
    if (!member.closed || post == job.posts.end() || post->first.first != member.group.id) continue;
    // Each of this process's members keeps it, as they may close in any order.
    for (auto next = post; next != job.posts.end() && next->first.first == member.group.id;
         ++next) {
      if (next->second.farewells.size() < most_told_farewell) {
        next->second.farewells.try_emplace(member.rank, history);
      }
    }
  }
}

template <class AuditMessage>
void Watchdog::hear(Job& job, Peers& peers, int /*from*/, const AuditMessage& message) {
  const auto post = job.posts.find({message.lane.group, message.to});
  if (post == job.posts.end() || !post->second.audit) return;
  post->second.audit->hear(message);
  audit(job, peers);
}

// The others may need this process for a finding, and a mismatch in the last calls would be missed.
void Watchdog::finish_business(Job& job, Peers& peers, const control::Member& closing,
                               std::unique_lock<std::mutex>& lock) {
  const Place place{closing.group().id, closing.rank()};
  const auto found = job.posts.find(place);
  if (found == job.posts.end() || !found->second.recorder) return;
  Post& post = found->second;
  bool awaits_audit = false;
  Clock::duration limit = time_to_conclude;
  if (post.audit) {
    const record::History history = post.recorder->snapshot();
    awaits_audit = std::ranges::none_of(history.members, [&](const record::Member& member) {
      return member.group.id == place.first && member.failure != RW_OK;
    });
    const auto is_pending = [&](const record::Event& event) {
      return event.kind == record::Event::Kind::call &&
             event.state == record::Event::State::pending &&
             history.members[event.member].group.id == place.first;
    };
    if (std::ranges::any_of(history.events, is_pending)) limit = time_to_abandon;
    post.audit->read(*post.recorder);
    audit(job, peers);
  }
  changed_.wait_for(lock, limit, [&] {
    const bool is_audited = !awaits_audit || post.audit->is_settled() || find_case(place.first) ||
                            has_dead_member(closing.group(), peers);
    return is_audited && !job.surveyor.has_urgent_question();
  });
}

void Watchdog::say_farewell(Job& job, Peers& peers, const control::Member& member) {
  const GroupIdentity& group = member.group();
  const auto found = job.posts.find({group.id, member.rank()});
  if (found == job.posts.end() || !found->second.recorder) return;
  const Post post = std::exchange(found->second, {});
  if (group.size == 1) return;
  record::History history = post.recorder->snapshot();
  make_farewell(history, group.id);
  const std::string message = encode_message(Farewell{record::encode_history(history)});
  if (peers.process_count() <= most_told_farewell) return peers.send_to_all(message);
  for (int step = 1; step < group.size; step += step < nearest_witnesses ? 1 : step) {
    const int witness = peers.process_of(group.world_rank((member.rank() + step) % group.size));
    if (witness >= 0) peers.send(witness, message);
  }
}

void Watchdog::explain(Job& job, std::uint64_t group, bool is_deserted, Failure& cause) {
  if (is_deserted && find_case(group) == nullptr) {
    open_case(group).open_until = surroundings_.now() + time_to_conclude;
    job.surveyor.request({group}, surroundings_.now());
  } else if (cause.status == RW_ERROR_TIMEOUT) {
    cause = with_standing(group, cause);
  }
}

Failure Watchdog::with_standing(std::uint64_t group, const Failure& failure) const {
  if (std::string_view(failure.what()).find(standing_heading) != std::string_view::npos)
    return failure;
  for (const Job& job : jobs_) {
    for (const auto& [place, post] : job.posts) {
      if (place.first != group || post.standing.empty()) continue;
      return failure.reworded(
          fmt::format("{}{}{}", failure.what(), standing_heading, post.standing));
    }
  }
  return failure;
}

Failure Watchdog::explained(std::uint64_t group, const Failure& failure) {
  std::unique_lock lock(mutex_);
  for (;;) {
    const Case* known = find_case(group);
    // Once one member has timed out, the others fail because it has aborted the group.
    if (known == nullptr)
      return failure.lost_ranks.empty() ? with_standing(group, failure) : failure;
    if (known->finding) {
      Failure finding =
          known->finding->reworded(fmt::format("{}\n{}", failure.what(), known->finding->what()));
      finding.lost_ranks = failure.lost_ranks;
      return finding;
    }
    if (known->open_until <= surroundings_.now()) return failure;
    changed_.wait_for(lock, control::tick_interval);
  }
}

void Watchdog::hasten(std::uint64_t group, Clock::duration patience) {
  const std::lock_guard lock(mutex_);
  for (Job& job : jobs_) {
    for (auto& [place, post] : job.posts) {
      if (place.first != group || patience >= job.terms.patience) continue;
      post.hasty_patience = patience;
      post.hasty_until = surroundings_.now() + 5 * control::tick_interval;
    }
  }
}

Watchdog::Case* Watchdog::find_case(std::uint64_t group) {
  const auto found = std::ranges::find(cases_, group, &Case::group);
  return found == cases_.end() ? nullptr : &*found;
}

Watchdog::Case& Watchdog::open_case(std::uint64_t group) {
  if (Case* known = find_case(group)) return *known;
  quiet_until_ = surroundings_.now() + time_to_conclude;
  if (cases_.size() == most_cases) cases_.pop_front();
  return cases_.emplace_back(Case{group, {}});
}

}  // namespace rw::watchdog
