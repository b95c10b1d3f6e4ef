// Capture in a CUDA graph.
#include "nccl/rank.hpp"

using namespace test;

namespace {

class Graph {
 public:
  template <class Body>
  Graph(const Stream& stream, Body body) : stream_(stream) {
    cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    body();
    cuda(cudaStreamEndCapture(stream, &graph_));
    cuda(cudaGraphInstantiateWithFlags(&runnable_, graph_, 0));
  }
  ~Graph() {
    cudaGraphExecDestroy(runnable_);
    cudaGraphDestroy(graph_);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void replay() const {
    cuda(cudaGraphLaunch(runnable_, stream_));
    stream_.synchronize();
  }

 private:
  const Stream& stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t runnable_ = nullptr;
};

}  // namespace

TEST_SUITE_BEGIN("graphs");

TEST_CASE("captured operations run at each replay and not before") {
  Communicator& comm = world();
  const int ranks = comm.size();
  const Stream stream;
  Array data = comm.copy_of(Ints(ranks, -1));
  Array total = comm.zeros<std::int32_t>({ranks});
  const Graph graph(stream, [&] {
    drop(comm.all_to_all(data, data, stream.options()));
    std::this_thread::sleep_for(120ms);  // the plugin's watching must not disturb a capture
    drop(comm.all_reduce(data, total, ReduceOp::sum, stream.options()));
  });
  CHECK(total.to_vector<std::int32_t>() == Ints(ranks, 0));
  for (int round = 1; round <= 3; ++round) {
    data.copy_from(Ints(ranks, round * comm.rank()));
    graph.replay();
    Ints expected(ranks);
    for (int rank = 0; rank < ranks; ++rank) expected[rank] = round * rank * ranks;
    CHECK(total.to_vector<std::int32_t>() == expected);
    CHECK(sums_correctly(comm));
  }
}

TEST_CASE("stream_wait joins a captured operation on a side stream") {
  Communicator& comm = world();
  const Stream stream;
  const Stream side;
  Array data = comm.copy_of(Ints{comm.rank() + 1});
  Array result = comm.zeros<std::int32_t>({1});
  cudaEvent_t fork = nullptr;
  cuda(cudaEventCreateWithFlags(&fork, cudaEventDisableTiming));
  const Graph graph(stream, [&] {
    cuda(cudaEventRecord(fork, stream));
    cuda(cudaStreamWaitEvent(side, fork, 0));
    comm.stream_wait(stream, comm.all_reduce(data, ReduceOp::sum, side.options()));
    stream.copy(result, data);
  });
  graph.replay();
  cuda(cudaEventDestroy(fork));
  CHECK(result.to_vector<std::int32_t>() == Ints{triangle(comm)});
}

TEST_CASE("what needs the host is refused during a capture, which goes on") {
  Communicator& comm = world();
  const Stream stream;
  Array data = comm.copy_of(Ints{comm.rank() + 1});
  const Graph graph(stream, [&] {
    expect_error(Status::unsupported, {"cannot be captured"},
                 [&] { return comm.all_gather_v(data, stream.options()); });
    expect_error(Status::unsupported, {"end the capture"}, [&] { comm.synchronize(stream); });
    drop(comm.all_reduce(data, ReduceOp::sum, stream.options()));
  });
  graph.replay();
  CHECK(data.to_vector<std::int32_t>() == Ints{triangle(comm)});
}

TEST_SUITE_END();
