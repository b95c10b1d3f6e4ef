// all_reduce through the NCCL plugin and through NCCL itself, by turns, on one stream.
//
//     rankwise run -n 2 --backend nccl beside_nccl [--enqueue-only]
//
// Both communicators are non-blocking, or with NCCL_COMM_BLOCKING=1 both are blocking.

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <rankwise/rankwise.hpp>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using Call = std::function<void()>;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetErrorString(result));
}

class BareNccl {
 public:
  explicit BareNccl(rankwise::Communicator& world) {
    std::vector<ncclUniqueId> id(1);
    if (world.rank() == 0) check(ncclGetUniqueId(id.data()));
    rankwise::Array shared = world.copy_of(id);
    world.broadcast(shared, 0).wait();
    shared.copy_to(id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    settle(ncclCommInitRankConfig(&comm_, world.size(), id[0], world.rank(), &config));
  }
  ~BareNccl() { ncclCommDestroy(comm_); }
  BareNccl(const BareNccl&) = delete;
  BareNccl& operator=(const BareNccl&) = delete;

  void all_reduce(const float* input, float* output, std::size_t count, cudaStream_t stream) {
    settle(ncclAllReduce(input, output, count, ncclFloat32, ncclSum, comm_, stream));
  }

 private:
  void settle(ncclResult_t state) {
    while (state == ncclInProgress) {
      check(ncclCommGetAsyncError(comm_, &state));
      if (state == ncclInProgress) std::this_thread::yield();
    }
    check(state);
  }

  ncclComm_t comm_ = nullptr;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// Microseconds a call, one entry a round.
struct Timings {
  std::vector<double> enqueued;
  std::vector<double> finished;
};

/// The median over rounds of `compare(plugin, bare)`, in which the machine's drift cancels.
template <class Compare>
double paired(const std::vector<double>& plugin, const std::vector<double>& bare, Compare compare) {
  std::vector<double> results(bare.size());
  std::ranges::transform(plugin, bare, results.begin(), compare);
  return median(results);
}

class Bench {
 public:
  Bench() : world_(rankwise::open()) {
    check(cudaSetDevice(world_.device()));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    bare_.emplace(world_);
  }

  void compare_enqueueing() {
    Buffers buffers(world_, 2);
    const std::vector<Timings> times =
        by_turns({bare(buffers), on_arrays(buffers), on_pointers(buffers)}, 32);
    if (world_.rank() != 0) return;
    const std::vector<double>& base = times[0].enqueued;
    std::printf("enqueue, %zu rounds   NCCL us   plugin us   more us (at most 1)\n", base.size());
    for (const int kind : {1, 2}) {
      const std::vector<double>& ours = times[kind].enqueued;
      std::printf("  %-18s %8.3f %11.3f %9.3f\n", kind == 1 ? "arrays" : "raw pointers",
                  median(base), median(ours), paired(ours, base, std::minus<>()));
    }
  }

  void compare_bandwidth() {
    if (world_.rank() == 0) {
      std::printf("bandwidth   rounds   NCCL GB/s   plugin GB/s   share (at least 99%%)\n");
    }
    for (const std::int64_t mebibytes : {1, 4, 16, 64, 256}) {
      const std::int64_t bytes = mebibytes << 20;
      Buffers buffers(world_, bytes / 4);
      const int calls = static_cast<int>(std::clamp<std::int64_t>(16 / mebibytes, 1, 8));
      const std::vector<Timings> times = by_turns({bare(buffers), on_pointers(buffers)}, calls);
      if (world_.rank() != 0) continue;
      const auto rate = [&](const Timings& each) {
        return static_cast<double>(bytes) / median(each.finished) / 1e3;
      };
      std::printf("  %3d MiB %8zu %11.2f %13.2f %6.1f%%\n", static_cast<int>(mebibytes),
                  times[0].finished.size(), rate(times[0]), rate(times[1]),
                  100 / paired(times[1].finished, times[0].finished, std::divides<>()));
    }
  }

  /// Throws unless both sides compute the sum.
  void check_results() {
    for (const bool through_plugin : {false, true}) {
      Buffers buffers(world_, 1000);
      (through_plugin ? on_pointers(buffers) : bare(buffers))();
      check(cudaStreamSynchronize(stream_));
      std::array<float, 1000> sums{};
      buffers.output.copy_to(sums);
      if (std::ranges::count(sums, static_cast<float>(world_.size())) != std::ssize(sums)) {
        throw std::runtime_error("a sum is wrong");
      }
    }
  }

 private:
  struct Buffers {
    Buffers(rankwise::Communicator& comm, std::int64_t elements)
        : input(comm.copy_of(std::vector<float>(elements, 1))),
          output(comm.zeros<float>({elements})),
          count(elements),
          from(static_cast<float*>(input.buffer().data())),
          to(static_cast<float*>(output.buffer().data())) {}

    rankwise::Array input;
    rankwise::Array output;
    std::uint64_t count;
    const float* from;
    float* to;
  };

  Call bare(Buffers& buffers) {
    return [&] { bare_->all_reduce(buffers.from, buffers.to, buffers.count, stream_); };
  }

  Call on_arrays(Buffers& buffers) {
    return [&] { enqueue(buffers.input, buffers.output); };
  }

  Call on_pointers(Buffers& buffers) {
    return [&] { enqueue({buffers.from, buffers.count}, {buffers.to, buffers.count}); };
  }

  void enqueue(const rankwise::ConstBuffer& input, const rankwise::Buffer& output) {
    const rankwise::Work ordered_by_stream =
        world_.all_reduce(input, output, rankwise::ReduceOp::sum, {.stream = stream_});
  }

  void time_round(const Call& call, int calls, Timings& timings) {
    const Clock::time_point start = Clock::now();
    const auto each = [&] {
      return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / calls;
    };
    for (int i = 0; i < calls; ++i) call();
    timings.enqueued.push_back(each());
    check(cudaStreamSynchronize(stream_));
    timings.finished.push_back(each());
  }

  std::vector<Timings> by_turns(const std::vector<Call>& sides, int calls) {
    const auto run = [&](std::int64_t rounds) {
      std::vector<Timings> timings(sides.size());
      for (std::int64_t round = 0; round < rounds; ++round) {
        for (std::size_t turn = 0; turn < sides.size(); ++turn) {
          const std::size_t side = (round + turn) % sides.size();
          time_round(sides[side], calls, timings[side]);
        }
      }
      return timings;
    };
    run(1);  // NCCL connects on first use
    const Clock::time_point start = Clock::now();
    run(1);
    const std::int64_t fitting = std::chrono::seconds(3) / (Clock::now() - start);
    return run(agreed(std::clamp<std::int64_t>(fitting, 9, 2001)));
  }

  std::int64_t agreed(std::int64_t rounds) {
    rankwise::Array shared = world_.copy_of(std::vector{rounds});
    world_.broadcast(shared, 0).wait();
    return shared.to_vector<std::int64_t>()[0];
  }

  rankwise::Communicator world_;
  cudaStream_t stream_ = nullptr;
  std::optional<BareNccl> bare_;
};

}  // namespace

int main(int argc, char** argv) try {
  const bool enqueue_only = argc == 2 && argv[1] == std::string_view("--enqueue-only");
  if (argc > 1 && !enqueue_only) throw std::invalid_argument("usage: beside_nccl [--enqueue-only]");
  Bench bench;
  bench.compare_enqueueing();
  if (enqueue_only) return 0;
  bench.check_results();
  bench.compare_bandwidth();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
