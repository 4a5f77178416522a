// mpirun mpi PORT
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include "driver.h"

static std::function<void()> prepare(Case& c) {
  float *send = c.send.data(), *recv = c.recv.data();
  const int count = c.count, block = c.block;
  const MPI_Comm world = MPI_COMM_WORLD;
  if (c.collective == "allReduce") return [=] { MPI_Allreduce(MPI_IN_PLACE, send, count, MPI_FLOAT, MPI_SUM, world); };
  if (c.collective == "broadcast") return [=] { MPI_Bcast(send, count, MPI_FLOAT, 0, world); };
  if (c.collective == "allGather") return [=] { MPI_Allgather(send, block, MPI_FLOAT, recv, block, MPI_FLOAT, world); };
  if (c.collective == "allToAll") return [=] { MPI_Alltoall(send, block, MPI_FLOAT, recv, block, MPI_FLOAT, world); };
  return [=] { MPI_Reduce_scatter_block(send, recv, block, MPI_FLOAT, MPI_SUM, world); };
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  obey({rank, size, prepare, [] { MPI_Barrier(MPI_COMM_WORLD); }, false}, atoi(argv[1]));
  MPI_Finalize();
}
