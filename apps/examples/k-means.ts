// k-means on points that are spread over the ranks. One all-reduce in each round adds up the clusters.
// npx hccl run --ranks 4 apps/examples/k-means.ts
import { init } from 'hccl-node';
import { checksum, entry } from './data.ts';

const [POINTS, K, MAX_ROUNDS] = [600, 3, 50];
/** For each cluster: the sums of x and of y, and how many points it has. */
const FIELDS = 3;

const comm = await init();
const points = [...Array(POINTS).keys()]
  .filter((i) => i % comm.size === comm.rank)
  .map((i) => [entry(1, i, 0) + 3 * (i % K), entry(1, i, 1) - 2 * (i % K)]);
// Rank 0 picks the first centres from its own points.
let centres = await comm.broadcastObject(points.slice(0, K));

for (let round = 1; round <= MAX_ROUNDS; round++) {
  const sums = new Float64Array(K * FIELDS);
  for (const [x, y] of points) {
    const distances = centres.map(([cx, cy]) => Math.hypot(x - cx, y - cy));
    const at = FIELDS * distances.indexOf(Math.min(...distances));
    sums.set([sums[at] + x, sums[at + 1] + y, sums[at + 2] + 1], at);
  }
  await comm.allReduce(sums);
  const before = centres;
  centres = before.map((centre, k) => {
    const [x, y, count] = sums.subarray(FIELDS * k);
    return count > 0 ? [x / count, y / count] : centre;
  });
  // All ranks get the same bits, so they all stop in the same round.
  if (String(centres) === String(before)) break;
}

centres.sort(([a], [b]) => a - b);
if (comm.rank === 0) {
  for (const [x, y] of centres) console.log(`centre ${x.toFixed(3)} ${y.toFixed(3)}`);
  console.log(`result ${checksum(Float64Array.from(centres.flat()))}`);
}
await comm.destroy();
