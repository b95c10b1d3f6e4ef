// Times MPI's collectives: mpirun -n N open_mpi OPERATION SECONDS BYTES...
#if __has_include(<mpi.h>)  // so that tools can read this file where there is no MPI
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include "rival.hpp"

namespace {

void perform(rival::Call& call, int root) {
  const float* in = call.input.data();
  float* out = call.output.data();
  const auto part = static_cast<int>(call.part);
  switch (call.operation) {
    case rival::Operation::all_reduce:
      MPI_Allreduce(in, out, part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case rival::Operation::all_gather:
      MPI_Allgather(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    case rival::Operation::broadcast:
      MPI_Bcast(out, part, MPI_FLOAT, root, MPI_COMM_WORLD);
      break;
    case rival::Operation::reduce_scatter:
      MPI_Reduce_scatter_block(in, out, part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case rival::Operation::all_to_all:
      MPI_Alltoall(in, part, MPI_FLOAT, out, part, MPI_FLOAT, MPI_COMM_WORLD);
      break;
  }
}

double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  rival::run({argv + 1, argv + argc}, rank, ranks, perform, slowest);
  return MPI_Finalize();
}
#endif
