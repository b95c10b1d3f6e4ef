#include "dispatch/recording.hpp"

#include <algorithm>

#include "dispatch/validate.hpp"
#include "dispatch/work.hpp"

namespace rw {

void check_recording(const rw_config& config) {
  record::check_settings();
  const bool lists_ranks = config.world_ranks != nullptr && config.process_count > 0;
  if (config.job_id != 0 && !lists_ranks) {
    invalid("the configuration has a `job_id` and no `world_ranks`; say which ranks the group has");
  }
  if (!lists_ranks) return;
  std::vector<std::int32_t> ranks(config.world_ranks, config.world_ranks + config.process_count);
  std::ranges::sort(ranks);
  if (ranks.front() < 0 || std::ranges::adjacent_find(ranks) != ranks.end()) {
    invalid("`world_ranks` has a negative or repeated entry; list each member's rank in the job");
  }
  if (config.job_id != 0 && ranks.back() >= config.job_size) {
    invalid("`world_ranks` has rank {}, and `job_size` is {}; give the size of the whole job",
            ranks.back(), config.job_size);
  }
}

std::shared_ptr<record::Recorder> recorder_for(const rw_config& config, const Seat& seat) {
  if (seat.job->backend->name == "sim") return nullptr;  // its engine sees every call anyway
  const GroupIdentity& world = seat.group;
  record::RankPlace place{world.id, world.size, world.world_rank(seat.rank), config.job_id != 0};
  if (place.shares_job) {
    place.job = config.job_id;
    place.job_size = config.job_size;
  } else if (!world.world_ranks.empty()) {
    place.job_size = std::min(std::ranges::max(world.world_ranks), INT32_MAX - 1) + 1;
  }
  return record::recorder_for(place);
}

void join_record(record::Log& log, const Seat& seat) {
  if (!seat.recorder) return;
  record::Member member;
  member.group = seat.group;
  member.rank = seat.rank;
  member.device = seat.device;
  member.backend = seat.job->backend->name;
  member.checks = seat.job->checks;
  member.timeout_ns = seat.job->timeout.count();
  member.opened_at = seat.site;
  log.join(seat.recorder, member, seat.job->backend->direct());
}

void WaitNote::write() {
  is_shown_ = true;
  SmallVector<std::uint64_t, 4> batches;
  SmallVector<record::Log*, 4> logs;
  bool is_whole = true;
  for (const Work* work : works_) {
    if (work == nullptr) continue;
    batches.push_back(work->batch());
    for (const Operation& operation : work->operations()) {
      record::Log& log = operation.comm->log();
      is_whole = is_whole && operation.ticket;
      const auto is_its = [&](const record::Log* other) { return log.shares_record_with(*other); };
      if (log && std::none_of(logs.begin(), logs.end(), is_its)) logs.push_back(&log);
    }
  }
  for (record::Log* log : logs) {
    tickets_.push_back(log->wait_for_work(batches, is_whole, timeout_ns_, site_));
  }
}

void WaitNote::withdraw() {
  // A mismatch is in its calls, and ends no hang.
  const auto was_cut_off = [](const Operation& operation) {
    return operation.error && operation.error->status != RW_ERROR_MISMATCH;
  };
  auto state = record::Wait::State::expired;
  for (const Work* work : works_) {
    if (work == nullptr || !work->ended()) continue;
    if (std::ranges::none_of(work->operations(), was_cut_off)) {
      for (const record::WaitTicket& ticket : tickets_) ticket.clear();
      return;
    }
    state = record::Wait::State::failed;
  }
  for (const record::WaitTicket& ticket : tickets_) ticket.keep(state);
}

StreamNote::StreamNote(Comm& comm, void* stream, rw_site site) : comm_(comm) {
  if (comm.log()) ticket_ = comm.log().wait_for_stream(stream, site);
}

StreamNote::~StreamNote() {
  comm_.transport().failed() ? ticket_.keep(record::Wait::State::failed) : ticket_.clear();
}

}  // namespace rw
