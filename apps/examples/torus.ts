// An all-reduce for a 2D torus, as a plug-in. Rings along the rows scatter the sums, rings along the columns finish
// them, and the rows gather them again.
// npx hccl show allreduce --ranks 6 --plugin apps/examples/torus.ts --algo torus
import { builtIn, defineAlgorithm } from 'hccl-node/algorithms';

const ring = builtIn('ring');

/** That of the squarest grid. */
function widthOf(size: number): number {
  let width = Math.ceil(Math.sqrt(size));
  while (size % width !== 0) width++;
  return width;
}

export default defineAlgorithm({
  name: 'torus',
  allReduce(team, data) {
    const width = widthOf(team.size);
    const members = [...Array(team.size).keys()];
    const row = members.filter((each) => Math.floor(each / width) === Math.floor(team.rank / width));
    const column = members.filter((each) => each % width === team.rank % width);
    const part = team.split(data, width);
    team.among(row, (along) => ring.reduceScatter(along, part));
    team.among(column, (down) => ring.allReduce(down, part(team.rank % width)));
    team.among(row, (along) => ring.allGather(along, part));
  },
});
