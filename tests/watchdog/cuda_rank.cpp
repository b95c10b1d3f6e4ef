// Like rank.cpp, for jobs whose hosts call CUDA themselves and never wait in Rankwise.
#include <cuda_runtime_api.h>

#include <string_view>
#include <vector>

#include "rankwise/rankwise.hpp"

namespace {

using namespace rankwise;

void blocks_in_cuda(Communicator& comm, cudaStream_t stream) {
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  const Array out = comm.copy_of(std::vector<float>(1 << 18, 1.0F));
  Array in = comm.empty<float>({1 << 18});
  Batch first_contact;
  first_contact.on(comm).send(out, next);
  first_contact.on(comm).recv(in, previous);
  first_contact.submit().wait();

  const Work sent = comm.send(out, next, {.stream = stream});
  const Work received = comm.recv(in, previous, {.stream = stream});
  cudaStreamSynchronize(stream);
}

void captures_a_mismatch(Communicator& comm, cudaStream_t stream) {
  Array data = comm.copy_of(std::vector<float>(4, 1.0F));
  comm.all_reduce(data).wait();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  comm.all_reduce(data, comm.rank() == 1 ? ReduceOp::max : ReduceOp::sum, {.stream = stream})
      .wait();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphDestroy(graph);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  Communicator comm = open();
  cudaSetDevice(comm.device());
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  (std::string_view(argv[1]) == "blocks_in_cuda" ? blocks_in_cuda : captures_a_mismatch)(comm,
                                                                                         stream);
}
