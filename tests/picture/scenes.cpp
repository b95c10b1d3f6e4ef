#include "scenes.hpp"

#include <map>

namespace test {

const char* const hostile_text =
    "</script><img src=x onerror=document.title='hacked'>\x1b[31m\xc2\x9b\nbug: "
    "\xe2\x80\xae\xe2\x80\xac\xff";

namespace {

using namespace rankwise;
using Floats = std::vector<float>;

void steps(Communicator& comm, int count) {
  Floats values(4);
  for (int step = 0; step < count; ++step) comm.all_reduce(values).wait();
}

void clean(Communicator& comm) { steps(comm, 3); }

void short_batch(Communicator& comm) {
  for (int step = 0; step < 40; ++step) {
    Floats loss(step == 30 && comm.rank() == comm.size() - 1 ? 5 : 8);
    comm.all_reduce(loss).wait();  // sums the loss
  }
}

void long_run(Communicator& comm) {
  steps(comm, 5000);
  if (comm.rank() > 0) comm.barrier().wait();
}

void ring(Communicator& comm) {
  steps(comm, 2);
  Floats values(4);
  comm.send(values, (comm.rank() + 1) % comm.size()).wait();
  comm.recv(values, (comm.rank() + comm.size() - 1) % comm.size()).wait();
}

void pipeline(Communicator& comm) {
  Floats values(4);
  for (int step = 0; step < 2; ++step) {
    if (comm.rank() > 0) comm.recv(values, comm.rank() - 1).wait();
    if (comm.rank() + 1 < comm.size()) comm.send(values, comm.rank() + 1).wait();
  }
  steps(comm, 1);
}

// Every rank has lines of its own, so nothing folds.
void all_different(Communicator& comm) {
  const Site own("generated.cpp", static_cast<std::uint32_t>(comm.rank() + 1));
  Floats values(4);
  for (int step = 0; step < 60; ++step) comm.broadcast(values, 0, {}, own).wait();
  if (comm.rank() != 700) comm.broadcast(values, 0, {}, own).wait();
}

}  // namespace

sim::Report run_scene(std::string_view name, int ranks, const char* source) {
  const auto hostile = [&](Communicator& comm) {
    Floats values(4);
    comm.all_reduce(values, ReduceOp::sum, {.label = hostile_text}, {source, 1}).wait();
    values.resize(comm.rank() == 0 ? 1 : 2);
    comm.all_reduce(values, ReduceOp::sum, {.label = hostile_text}, {source, 1}).wait();
  };
  const std::map<std::string_view, std::function<void(Communicator&)>> scenes{
      {"clean", clean},      {"short_batch", short_batch},     {"long_run", long_run},
      {"ring", ring},        {"all_different", all_different}, {"hostile", hostile},
      {"pipeline", pipeline}};
  return sim::run({.ranks = ranks, .timeline = true}, scenes.at(name));
}

}  // namespace test
