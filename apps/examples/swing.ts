// Swing (De Sensi and others, 2024) as a plug-in. Partners are 1, -1, 3, -5, 11... ranks away, which keeps paths short
// on a torus. This is the bandwidth-optimal form, for an even number of ranks.
// npx hccl bench allreduce --ranks 6 --plugin apps/examples/swing.ts --algo swing,rhd,ring --bytes 1M
import { defineAlgorithm, type Parts, type Team } from 'hccl-node/algorithms';

function partner(rank: number, step: number, size: number): number {
  const distance = (1 - (-2) ** (step + 1)) / 3;
  return (((rank % 2 === 0 ? rank + distance : rank - distance) % size) + size) % size;
}

/** The ranks that data can still get to from `rank`, from this step on. */
function reach(rank: number, step: number, size: number): number[] {
  return 2 ** step >= size
    ? [rank]
    : [...reach(rank, step + 1, size), ...reach(partner(rank, step, size), step + 1, size)];
}

function reduceScatter(team: Team, part: Parts): void {
  const { rank, size } = team;
  for (let step = 0; 2 ** step < size; step++) {
    const peer = partner(rank, step, size);
    const [ours, theirs] = [rank, peer].map((each) => new Set(reach(each, step + 1, size)));
    team.step();
    team.send(
      peer,
      [...theirs].filter((owner) => !ours.has(owner)).flatMap((owner) => part(owner)),
    );
    team.recvReduce(
      peer,
      [...ours].filter((owner) => !theirs.has(owner)).flatMap((owner) => part(owner)),
    );
  }
}

export default defineAlgorithm({
  name: 'swing',
  fits: (size: number) => size % 2 === 0,
  reduceScatter,
  allGather: (team: Team, part: Parts) => team.backwards('recv', (back) => reduceScatter(back, part)),
});
