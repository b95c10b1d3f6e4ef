// What the tests that run as the ranks of an NCCL job share.
#pragma once

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <chrono>
#include <optional>
#include <rankwise/rankwise.hpp>
#include <thread>

#include "support/command.hpp"

namespace test {

using namespace std::chrono_literals;
using rankwise::Array;
using rankwise::Communicator;
using rankwise::ReduceOp;
using rankwise::Status;
using Ints = std::vector<std::int32_t>;

inline void cuda(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

/// Opens a rank, makes its device current, and has NCCL connect, so that a later all_reduce of a
/// few elements does not block the host.
inline Communicator open_connected(const rankwise::Config& config = {}) {
  Communicator comm = rankwise::open(config);
  cuda(cudaSetDevice(comm.device()));
  Array warm_up = comm.zeros<std::int32_t>({4});
  comm.all_reduce(warm_up).wait();
  return comm;
}

/// For the cases that leave it usable, as connecting takes seconds on a GPU. `main` closes it.
inline Communicator shared_world;

inline Communicator& world() {
  if (!shared_world) shared_world = open_connected();
  return shared_world;
}

/// The sum over the ranks of rank + 1.
inline int triangle(const Communicator& comm) { return comm.size() * (comm.size() + 1) / 2; }

inline bool sums_correctly(Communicator& comm) {
  Array data = comm.copy_of(Ints{comm.rank() + 1});
  comm.all_reduce(data).wait();
  return data.to_vector<std::int32_t>() == Ints{triangle(comm)};
}

/// Keeps the others' next operation pending for a while.
inline void let_last_rank_lag(const Communicator& comm) {
  if (comm.rank() == comm.size() - 1) std::this_thread::sleep_for(200ms);
}

/// A stream that is not ordered with the default one.
class Stream {
 public:
  Stream() { cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
  ~Stream() { cudaStreamDestroy(stream_); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  operator cudaStream_t() const { return stream_; }
  [[nodiscard]] rankwise::CallOptions options() const { return {.stream = stream_}; }

  void copy(Array& to, const Array& from) const {
    cuda(cudaMemcpyAsync(to.buffer().data(), from.buffer().data(), from.buffer().size_bytes(),
                         cudaMemcpyDeviceToDevice, stream_));
  }

  void synchronize() const { cuda(cudaStreamSynchronize(stream_)); }

 private:
  cudaStream_t stream_ = nullptr;
};

/// For work that a stream orders and that nothing waits for.
inline void drop(rankwise::Work /*work*/) {}

template <class Action>
void expect_error(Status status, std::initializer_list<std::string_view> words, Action action) {
  try {
    static_cast<void>(action());
    FAIL_CHECK("nothing was thrown, and the error should have said: ", *words.begin());
  } catch (const rankwise::Error& error) {
    const std::string message = error.what();
    INFO(message);
    CHECK(error.status() == status);
    for (const std::string_view word : words) CHECK_MESSAGE(contains(message, word), word);
  }
}

}  // namespace test
