#include <unistd.h>

#include <map>
#include <string>
#include <thread>

#include "scenario.hpp"

namespace scenario {
namespace {

std::map<std::string, void (*)()>& bodies() {
  static std::map<std::string, void (*)()> all;
  return all;
}

Rank rank_on(int device, int rank, int size, ncclComm_t comm) {
  OK(cudaSetDevice(device));
  return {rank, size, comm, new_stream(), on_device(Ints(4, rank + 1))};
}

ncclUniqueId id_through_file(int rank) {
  const std::string path = std::string(std::getenv("TEST_FOLDER")) + "/id";
  ncclUniqueId id;
  if (rank == 0) {
    OK(ncclGetUniqueId(&id));
    std::FILE* file = std::fopen((path + ".new").c_str(), "w");
    EXPECT(std::fwrite(&id, sizeof id, 1, file) == 1);
    OK(std::fclose(file));
    OK(std::rename((path + ".new").c_str(), path.c_str()));
  }
  while (access(path.c_str(), R_OK) != 0) usleep(1000);
  std::FILE* file = std::fopen(path.c_str(), "r");
  EXPECT(std::fread(&id, sizeof id, 1, file) == 1);
  OK(std::fclose(file));
  return id;
}

int number_in(const char* variable) {
  return static_cast<int>(std::strtol(std::getenv(variable), nullptr, 10));
}

}  // namespace

bool add(const char* name, void (*body)()) noexcept { return bodies().emplace(name, body).second; }

void expect(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: not so: %s\n", file, line, text);
  _exit(1);
}

int* on_device(const Ints& values) {
  void* data = nullptr;
  OK(cudaMalloc(&data, values.size() * sizeof(int)));
  OK(cudaMemcpy(data, values.data(), values.size() * sizeof(int), cudaMemcpyHostToDevice));
  return static_cast<int*>(data);
}

Ints read(const int* data, std::size_t count) {
  Ints values(count);
  OK(cudaMemcpy(values.data(), data, count * sizeof(int), cudaMemcpyDeviceToHost));
  return values;
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

std::vector<Rank> all_ranks() {
  int size = 0;
  OK(cudaGetDeviceCount(&size));
  std::vector<ncclComm_t> comms(size);
  OK(ncclCommInitAll(comms.data(), size, nullptr));
  std::vector<Rank> ranks(size);
  for (int rank = 0; rank < size; ++rank) ranks[rank] = rank_on(rank, rank, size, comms[rank]);
  return ranks;
}

void on_each_rank(const std::function<void(const Rank&)>& body) {
  const auto run = [&](int device, int rank, int size, const ncclUniqueId& id) {
    ncclComm_t comm = nullptr;
    OK(cudaSetDevice(device));
    OK(ncclCommInitRank(&comm, size, id, rank));
    body(rank_on(device, rank, size, comm));
    OK(ncclCommDestroy(comm));
  };
  if (std::getenv("RANK") != nullptr) {
    const int rank = number_in("RANK");
    return run(number_in("LOCAL_RANK"), rank, number_in("WORLD_SIZE"), id_through_file(rank));
  }
  int size = 0;
  ncclUniqueId id;
  OK(cudaGetDeviceCount(&size));
  OK(ncclGetUniqueId(&id));
  std::vector<std::jthread> threads(size);
  for (int rank = 0; rank < size; ++rank) threads[rank] = std::jthread(run, rank, rank, size, id);
}

ncclResult_t outcome_of(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

}  // namespace scenario

int main(int argc, char** argv) {
  EXPECT(argc > 1);
  for (int i = 1; i < argc; ++i) scenario::bodies().at(argv[i])();
}
