// Times Gloo's collectives over loopback, as one rank:
//   bare_gloo RANK RANKS FOLDER plain|tuned OPERATION SECONDS BYTES...
// "tuned" is the fastest that we have got Gloo to run: see docs/speed.md.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <future>

#include "rival.hpp"

namespace {

using Context = std::shared_ptr<gloo::Context>;

Context connect(int rank, int ranks, const std::string& folder, bool tuned) {
  auto device = std::async(std::launch::async, [tuned] {
                  const sched_param no_priority{};
                  if (tuned) sched_setscheduler(0, SCHED_BATCH, &no_priority);
                  gloo::transport::tcp::attr attributes;
                  attributes.iface = "lo";
                  return gloo::transport::tcp::CreateDevice(attributes);
                }).get();
  const auto store = std::make_shared<gloo::rendezvous::FileStore>(folder);
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
#ifdef GLOO_SHARED_STORE
  context->connectFullMesh(store, device);
#else
  context->connectFullMesh(*store, device);
#endif
  return context;
}

// Gloo's own is a scalar loop unless its user compiles it well.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void add(void* out, const void* a, const void* b, std::size_t count) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<float*>(out)[i] = static_cast<const float*>(a)[i] + static_cast<const float*>(b)[i];
  }
}

template <class Options>
Options between(const Context& context, rival::Call& call) {
  Options options(context);
  if (!call.input.empty()) options.setInput(call.input.data(), call.input.size());
  options.setOutput(call.output.data(), call.output.size());
  return options;
}

void perform(const Context& context, bool tuned, rival::Call& call, int root) {
  if (call.operation == rival::Operation::all_reduce) {
    auto options = between<gloo::AllreduceOptions>(context, call);
    options.setReduceFunction(add);
    if (tuned && call.part * sizeof(float) < 256 << 10) {
      options.setAlgorithm(gloo::AllreduceOptions::Algorithm::BCUBE);
    }
    gloo::allreduce(options);
  } else if (call.operation == rival::Operation::all_gather) {
    auto options = between<gloo::AllgatherOptions>(context, call);
    gloo::allgather(options);
  } else if (call.operation == rival::Operation::broadcast) {
    auto options = between<gloo::BroadcastOptions>(context, call);
    options.setRoot(root);
    gloo::broadcast(options);
  } else if (call.operation == rival::Operation::all_to_all) {
    auto options = between<gloo::AlltoallOptions>(context, call);
    gloo::alltoall(options);
  } else {
    throw std::invalid_argument("Gloo has no such function");
  }
}

double slowest(const Context& context, double seconds) {
  std::vector<double> all(context->size);
  gloo::AllgatherOptions options(context);
  options.setInput(&seconds, 1);
  options.setOutput(all.data(), all.size());
  gloo::allgather(options);
  return *std::max_element(all.begin(), all.end());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 8) return 2;
  const bool tuned = std::string(argv[4]) == "tuned";
  const Context context = connect(std::stoi(argv[1]), std::stoi(argv[2]), argv[3], tuned);
  rival::run(
      {argv + 5, argv + argc}, context->rank, context->size,
      [&](rival::Call& call, int root) { perform(context, tuned, call, root); },
      [&](double seconds) { return slowest(context, seconds); });
  gloo::BarrierOptions options(context);
  gloo::barrier(options);
}
