// What `hccl show` prints.
import { isAtFault, type Rounds, type Shown } from '@hccl/model';
import { plural, range, sum } from '@hccl/base';
import { alignColumns } from '../output.js';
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
