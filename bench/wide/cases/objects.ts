// The calls on objects. A small object is a record, and a large one also holds an array of the case's bytes.
import { deserialize, serialize } from 'node:v8';
import { fillPattern } from '../../drivers/pattern.js';
import { isLarge } from '../../common.js';
import { giving, type Makers, range } from './maker.js';

const recordOf = (id: number) => ({ id, loss: 0.25, word: 'collective' });
/** About what a record takes when it is serialised. */
const RECORD_BYTES = 44;
const recordsOf = (bytes: number) => range(Math.round(bytes / RECORD_BYTES)).map(recordOf);

export const OBJECTS: Makers = {
  object(comm, bytes, name) {
    const { rank, size } = comm;
    const count = bytes / 4 / (['broadcast', 'sendRecv'].includes(name) ? 1 : size);
    const valueOf = (id: number) =>
      isLarge(bytes) ? { id, data: fillPattern(new Float32Array(count), id) } : recordOf(id);
    const own = valueOf(rank);
    const all = () => range(size).map(valueOf);
    const [next, previous] = [(rank + 1) % size, (rank + size - 1) % size];
    return {
      broadcast: () => giving(valueOf(0), () => comm.broadcastObject(rank === 0 ? own : null)),
      allGather: () => giving(all(), () => comm.allGatherObject(own)),
      gather: () => giving(rank === 0 ? all() : null, () => comm.gatherObject(own)),
      scatter(values = all()) {
        return giving(own, () => comm.scatterObject(rank === 0 ? values : null));
      },
      allToAll(values = range(size).map((to) => valueOf(rank * size + to))) {
        return giving(
          range(size).map((from) => valueOf(from * size + rank)),
          () => comm.allToAllObject(values),
        );
      },
      allReduce: () => giving(valueOf(size - 1), () => comm.allReduceObject(own, (a, b) => (b.id > a.id ? b : a))),
      sendRecv: () =>
        giving(
          { value: valueOf(previous), peer: previous },
          async () => (await Promise.all([comm.sendObject(own, next), comm.recvObject(previous)]))[1],
        ),
    }[name]!();
  },

  records(comm, bytes) {
    const records = recordsOf(bytes);
    return giving(records, () => comm.broadcastObject(comm.rank === 0 ? records : null));
  },

  recordsByHand(comm, bytes) {
    const records = recordsOf(bytes);
    const { length } = serialize(records);
    return giving(records, async () => {
      const data = comm.rank === 0 ? new Uint8Array(serialize(records)) : new Uint8Array(length);
      await comm.broadcast(data);
      return deserialize(data);
    });
  },
};
