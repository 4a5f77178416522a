// What `hccl show` prints.
import { plural, range, sum } from '@hccl/base';
import { bytesOf } from '@hccl/planner';
import { shapeOf } from '@hccl/cluster';
import { type Move, originOf } from '@hccl/schedule';
import { alignColumns } from '../output.js';
import { isAtFault, type Rounds, type Shown } from './rounds.js';
import { cellsOf, describeFlaw, keyToSlices, nameRounds, titleOf } from './words.js';

const MARK = '!!';

function linesOfRounds({ schedule, moves, flaw }: Rounds): string[] {
  const flawedStep = flaw?.sites[0].step;
  return range(Math.max(moves.length, (flawedStep ?? -1) + 1)).flatMap((step) => {
    const rows = (moves[step] ?? []).map((move) => [
      isAtFault(move, flaw) ? MARK : '  ',
      ...cellsOf(move, schedule.problem),
    ]);
    return [
      `step ${step}`,
      ...(rows.length > 0 ? alignColumns(rows, [0, 1, 3, 4]) : ['    nothing moves']),
      ...(step === flawedStep ? describeFlaw(flaw!).map((line) => `${MARK}  ${line}`) : []),
    ];
  });
}

export function describeShown(shown: Shown): string[] {
  const { problem, rounds, flaw } = shown;
  const steps = sum(rounds.map(({ count, moves }) => count * moves.length));
  const hasRounds = rounds.length > 1 || rounds[0].count > 1;
  return [
    titleOf(shown),
    keyToSlices(problem),
    ...rounds.flatMap((each) => ['', ...(hasRounds ? [nameRounds(each)] : []), ...linesOfRounds(each)]),
    '',
    flaw
      ? `It fails its proof, as ${MARK} marks at step ${flaw.sites[0].step}.`
      : `It takes ${plural(steps, 'step')}, and is proved.`,
  ];
}

/** The steps of all rounds follow each other, so that they add up to what the call really sends. */
export function jsonOfShown({ algorithm, problem, rounds, flaw }: Shown): object {
  const sentIn = (moves: Move[]): object[] =>
    moves.filter(({ send }) => send).map(({ from, to, bytes, reduce }) => ({ from, to, bytes, reduce }));
  const [site] = flaw?.sites ?? [];
  return {
    version: 1,
    algorithm: algorithm.name,
    collective: problem.collective,
    shape: shapeOf(problem.topology),
    bytes: bytesOf(problem),
    steps: rounds.flatMap(({ count, moves }) => Array(count).fill(moves.map(sentIn)).flat()),
    flaw: flaw ? { message: flaw.message, rank: site.rank, step: site.step, source: originOf(site) ?? null } : null,
  };
}
