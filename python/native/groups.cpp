// What PyTorch's process groups need of the simulator beyond the C API.
#include "analysis/findings.hpp"
#include "origins.hpp"
#include "process/python_help.hpp"
#include "rank/caller.hpp"
#include "rankwise/rankwise.h"

using namespace rw;
using namespace rw::sim;

namespace {

template <class Body>
rw_error* guarded(Body body) noexcept {
  try {
    return body();
  } catch (...) {
    const Failure failure = current_failure();
    return rw_error_create(failure.status, failure.what());
  }
}

// Python mirrors these two.
struct Row {
  const char* op;
  rw_site site;
  const char* detail;
};

struct Complaint {
  const char* kind;
  const char* message;
  const char* note;
  const char* help;  // null for the kind's usual one
  bool is_warning;
  std::int32_t rank;
  const Row* rows;
  std::size_t row_count;
  const python::Origin* origin;  // may be null
};

}  // namespace

extern "C" {

/// The simulator's table in this library, so that a process has one session whatever it opens.
RW_EXPORT const rw_plugin* rwpy_plugin() { return &sim_plugin(); }

/// Blocks until every process has joined. `model` gets the one that the command line chose.
RW_EXPORT rw_error* rwpy_join(rw_site site, std::uint64_t* world_id, const char** model) {
  return guarded([&]() -> rw_error* {
    Caller& caller = current_caller();
    *world_id = unless_outage(caller.ask(Join{1, site})).joined.world_id;
    *model = intern(to_string(caller.session->placement.model));
    return nullptr;
  });
}

/// Opens this rank's side of a communicator without waiting for the others, as PyTorch makes them
/// on first use and names its members itself.
RW_EXPORT rw_error* rwpy_open(std::uint64_t id, const char* name, const std::int32_t* world_ranks,
                              std::int32_t size, std::int32_t rank, std::int32_t device,
                              const char* model, std::int64_t timeout_ns, rw_site site,
                              rw_comm** comm) {
  return guarded([&] {
    Open open{{id, name, size, {world_ranks, world_ranks + size}},
              rank,
              device,
              {},
              site,
              true,
              timeout_ns};
    for (const Model known : {Model::nccl, Model::gloo, Model::ucx}) {
      if (to_string(known) == model) open.model = known;
    }
    const std::int32_t any_device = 0;
    rw_config config{};
    config.struct_size = sizeof config;
    config.plugin = &sim_plugin();
    config.devices = &any_device;
    config.site = site;
    Caller& caller = current_caller();
    caller.appointed = std::move(open);
    std::size_t count = 0;
    rw_error* error = rw_open(&config, comm, 1, &count);
    caller.appointed.reset();
    return error;
  });
}

RW_EXPORT rw_error* rwpy_set_timeout(std::uint64_t id, std::int32_t rank, std::int64_t timeout_ns) {
  return guarded([&]() -> rw_error* {
    current_caller().ask(Retime{{id, rank}, timeout_ns});
    return nullptr;
  });
}

/// A finding's help, in Python's terms if it is the usual one for its kind. The text lasts.
RW_EXPORT const char* rwpy_help(const char* kind, const char* help) {
  Finding finding;
  finding.kind = rankwise::parse_finding_kind(kind).value_or(FindingKind::invalid_argument);
  finding.help = help;
  use_python_help(finding);
  return intern(finding.help);
}

/// Returns only if the run goes on after this finding.
RW_EXPORT rw_error* rwpy_complain(const Complaint* complaint) {
  return guarded([&]() -> rw_error* {
    std::vector<Finding::Call> rows;
    for (const Row& one : std::span(complaint->rows, complaint->row_count)) {
      rows.push_back(row(complaint->rank, one.op, one.site, one.detail));
    }
    Finding finding = make_finding(rankwise::parse_finding_kind(complaint->kind).value(),
                                   complaint->message, std::move(rows));
    finding.notes.emplace_back(complaint->note);
    if (complaint->is_warning) finding.severity = Severity::warning;
    if (complaint->help != nullptr) finding.help = complaint->help;
    if (const python::Origin* origin = complaint->origin) {
      finding.origin = {origin->rank < 0 ? complaint->rank : origin->rank,
                        std::string(or_empty(origin->allocation.file)),
                        static_cast<int>(origin->allocation.line)};
    }
    current_caller().ask(Complain{std::move(finding)});
    return nullptr;
  });
}
}
