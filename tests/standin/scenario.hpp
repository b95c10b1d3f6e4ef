// Plain NCCL programs, each chosen by its name. A line that a report must show ends in "// here".
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

namespace scenario {

using Ints = std::vector<int>;

bool add(const char* name, void (*body)()) noexcept;

#define SCENARIO(name)                                \
  void name();                                        \
  const bool has_##name = scenario::add(#name, name); \
  void name()

#define EXPECT(condition) scenario::expect(condition, #condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == 0)

void expect(bool holds, const char* text, const char* file, int line);

/// On the current device.
int* on_device(const Ints& values);
/// By the default stream.
Ints read(const int* data, std::size_t count);
/// It is not ordered with the default stream.
cudaStream_t new_stream();

struct Rank {
  int rank = 0;
  int size = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  int* data = nullptr;  // four times rank + 1

  void synchronize() const { OK(cudaStreamSynchronize(stream)); }
  void all_reduce() const { OK(ncclAllReduce(data, data, 4, ncclInt, ncclSum, comm, stream)); }
  [[nodiscard]] int next() const { return (rank + 1) % size; }
  [[nodiscard]] int previous() const { return (rank + size - 1) % size; }
  [[nodiscard]] int triangle() const { return size * (size + 1) / 2; }
};

/// For a thread that drives every device.
std::vector<Rank> all_ranks();

/// Runs `body` for each rank, and then destroys its communicator: in a thread for each device, or
/// under a launcher in a process for each, which finds the id in the folder TEST_FOLDER.
void on_each_rank(const std::function<void(const Rank&)>& body);

/// Polls a non-blocking communicator until it is no longer in progress.
ncclResult_t outcome_of(ncclComm_t comm);

}  // namespace scenario
