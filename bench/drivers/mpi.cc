// mpirun mpi PORT
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <map>

#include "driver.h"

static int rank, size;

static std::function<void()> prepare(Case& c) {
  float *send = c.send.data(), *recv = c.recv.data();
  const int count = c.count, block = c.block, own = c.share(rank), next = (rank + 1) % size;
  const MPI_Comm world = MPI_COMM_WORLD;
  const MPI_Datatype F = MPI_FLOAT;
  std::vector<int> counts, displs, pairCounts, pairDispls;
  for (int r = 0; r < size; r++) {
    counts.push_back(c.share(r));
    displs.push_back(c.displ(r));
    pairCounts.push_back(c.share(rank + r));
    pairDispls.push_back(c.displ(r, rank));
  }
  const auto passOn = [=](int from, int tag) {
    return [=] { MPI_Sendrecv(send, count, F, next, tag, recv, count, F, from, tag, world, MPI_STATUS_IGNORE); };
  };
  const std::map<std::string, std::function<void()>> calls = {
      {"allReduce", [=] { MPI_Allreduce(MPI_IN_PLACE, send, count, F, MPI_SUM, world); }},
      {"broadcast", [=] { MPI_Bcast(send, count, F, 0, world); }},
      {"reduce", [=] { MPI_Reduce(send, recv, count, F, MPI_SUM, 0, world); }},
      {"scan", [=] { MPI_Scan(send, recv, count, F, MPI_SUM, world); }},
      {"exclusiveScan", [=] { MPI_Exscan(send, recv, count, F, MPI_SUM, world); }},
      {"allGather", [=] { MPI_Allgather(send, block, F, recv, block, F, world); }},
      {"allGatherV", [=] { MPI_Allgatherv(send, own, F, recv, counts.data(), displs.data(), F, world); }},
      {"gather", [=] { MPI_Gather(send, block, F, recv, block, F, 0, world); }},
      {"gatherV", [=] { MPI_Gatherv(send, own, F, recv, counts.data(), displs.data(), F, 0, world); }},
      {"scatter", [=] { MPI_Scatter(send, block, F, recv, block, F, 0, world); }},
      {"scatterV", [=] { MPI_Scatterv(send, counts.data(), displs.data(), F, recv, own, F, 0, world); }},
      {"reduceScatter", [=] { MPI_Reduce_scatter_block(send, recv, block, F, MPI_SUM, world); }},
      {"reduceScatterV", [=] { MPI_Reduce_scatter(send, recv, counts.data(), F, MPI_SUM, world); }},
      {"allToAll", [=] { MPI_Alltoall(send, block, F, recv, block, F, world); }},
      {"allToAllV", [=] {
         MPI_Alltoallv(send, pairCounts.data(), pairDispls.data(), F, recv, pairCounts.data(), pairDispls.data(), F, world);
       }},
      {"sendRecv", passOn((rank + size - 1) % size, 0)},
      {"sendRecvAny", passOn(MPI_ANY_SOURCE, 1)},
      {"barrier", [=] { MPI_Barrier(world); }},
  };
  return calls.at(c.collective);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  obey({rank, size, prepare, [] { MPI_Barrier(MPI_COMM_WORLD); }, false}, atoi(argv[1]));
  MPI_Finalize();
}
