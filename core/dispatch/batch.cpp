#include "dispatch/batch.hpp"

#include <algorithm>

#include "dispatch/validate.hpp"
#include "helpers/helper.hpp"

namespace rw {
namespace {

std::vector<Helper*> in_state(const Work::Helpers& helpers, Helper::State state) {
  std::vector<Helper*> found;
  for (const auto& helper : helpers) {
    if (helper && helper->state() == state) found.push_back(helper.get());
  }
  return found;
}

void open_groups(const std::vector<Helper*>& opening) {
  std::vector<Seat> seats;
  seats.reserve(opening.size());
  for (Helper* helper : opening) seats.push_back(std::move(helper->seat));
  std::vector<Comm::Handle> opened;
  try {
    opened = Comm::open(std::move(seats));
  } catch (const Failure& failure) {
    // The members of the other new groups would wait for this rank in the parent.
    const Failure cause =
        failure.status >= RW_ERROR_TIMEOUT
            ? failure
            : Failure(RW_ERROR_ABORTED,
                      fmt::format("a group could not be made from this one: {}", failure.what()));
    for (Helper* helper : opening) helper->comm().transport().fail(cause);
    throw;
  }
  for (std::size_t i = 0; i < opening.size(); ++i) {
    opening[i]->child = std::move(opened[i]);
    opening[i]->resume();
  }
}

}  // namespace

void require_compatible(const std::vector<Operation>& calls, const Operation& call) {
  if (calls.empty()) return;
  const auto shares_with_helper = [&](const Operation& other) {
    return other.comm == call.comm && (is_helper(other.op.kind) || is_helper(call.op.kind));
  };
  const char* problem = nullptr;
  if (&calls.front().comm->backend() != &call.comm->backend()) {
    problem = "the batch has calls of another backend; use a batch for each";
  } else if (std::any_of(calls.begin(), calls.end(), shares_with_helper)) {
    problem = "a helper must be its communicator's only call in a batch; submit it on its own";
  }
  if (problem != nullptr) refuse(*call.comm, call.op, {RW_ERROR_INVALID_ARGUMENT, problem});
}

Work::Handle submit(std::vector<Operation> calls) {
  const auto is_helper_call = [](const Operation& call) { return is_helper(call.op.kind); };
  if (std::none_of(calls.begin(), calls.end(), is_helper_call))
    return Work::start(std::move(calls));

  Work::Helpers helpers(calls.size());
  std::vector<Operation> stage;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (is_helper_call(calls[i])) {
      helpers[i] = std::make_unique<Helper>(std::move(calls[i]));
    } else {
      stage.push_back(std::move(calls[i]));
    }
  }
  for (;;) {
    open_groups(in_state(helpers, Helper::State::opening));
    for (const auto& helper : helpers) {
      if (helper) helper->hand_over_staged(stage);
    }
    const std::vector<Helper*> waiting = in_state(helpers, Helper::State::waiting);
    if (waiting.empty()) return Work::start(std::move(stage), std::move(helpers));
    Work::start(std::exchange(stage, {}))->wait(waiting.front()->request().site);
    for (Helper* helper : waiting) helper->resume();
  }
}

Work::Handle submit(Comm& comm, const rw_op& call) {
  if (!is_helper(call.kind)) return Work::start(comm, call);
  std::vector<Operation> calls;
  calls.emplace_back(comm, call);
  return submit(std::move(calls));
}

}  // namespace rw
