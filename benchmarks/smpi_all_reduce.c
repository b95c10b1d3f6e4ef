/* The loop of fiber_all_reduce.cpp for SimGrid's smpirun. Its argument is the number of steps. */
#include <mpi.h>
#include <stdlib.h>

#include "workload.h"

static void run_steps(const struct Workload* workload, int rank, int steps) {
  float data[ELEMENTS];
  for (int step = 0; step < steps; ++step) {
    fill_step(workload, data, rank, step);
    MPI_Allreduce(MPI_IN_PLACE, data, ELEMENTS, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (!is_sum_of_step(workload, data, step)) {
      fprintf(stderr, "rank %d has a wrong sum at step %d\n", rank, step);
      abort();
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int steps = argc == 2 ? atoi(argv[1]) : 0;
  if (steps < 1) {
    fprintf(stderr, "usage: smpirun ... smpi_all_reduce STEPS\n");
    MPI_Finalize();
    return 2;
  }
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  struct Workload workload;
  prepare_workload(&workload, ranks);

  run_steps(&workload, rank, WARM_UP_STEPS);
  const double start = processor_seconds();
  run_steps(&workload, rank, steps);
  if (rank == 0) print_measurement(ranks, steps, processor_seconds() - start);
  MPI_Finalize();
  return 0;
}
