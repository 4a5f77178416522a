// The model of a live communicator, such as its device thread has.
import { ClusterModel } from '@hccl/planner';
import { adapterOf, type Communicator } from '@hccl/runtime';

export function modelOf(comm: Communicator): ClusterModel {
  const adapter = adapterOf(comm);
  const network = adapter.modelNetwork();
  const topology = comm.worldRanks.map((rank) => network.topology[rank]);
  return new ClusterModel({ network, catalog: adapter.catalog, settings: adapter.settings, topology });
}
