// Works out the ranks and groups of an AICB file. Its rows give the sizes of some groups, and of experts' groups none.
import type { Source } from '@hccl/files';
import { getOrInsert, range } from '@hccl/base';
import { GRID_AXES, GROUP_AXES } from '../grid.js';
import { checkRankCount } from '../workload-checks.js';
import { callOfRow, isTransfer, type Row, type Section } from './aicb-rows.js';
import { type Layout, listsOfGroup, MEGATRON_ORDER, megatronGrid, ranksOfCluster } from './megatron.js';

const { edp, ...SAME_NAMES } = GROUP_AXES;
const AXES = new Map(
  Object.entries({ ...SAME_NAMES, ep_dp: edp, ep_tp: ['tp', 'ep'], pp: ['pp'], embedding: ['pp'], all: GRID_AXES }),
);

/** The largest EP that the calls of the experts' layers allow. */
function likeliestEp(calls: Row[], tp: number, dp: number): number {
  const ofExperts = calls.filter(({ group }) => group === 'ep');
  const counts = ofExperts.find((row) => row.cell('stage').endsWith('MoE.preprocess'));
  if (counts && !ofExperts.some(({ type }) => type === 'all_to_all')) return 1;
  // That row gathers 2 x TP x EP x experts bytes, and EP divides the experts.
  const isAllowed = (ep: number): boolean => !counts || counts.number('msg_size') % (2 * tp * ep * ep) === 0;
  return range(dp + 1).findLast((ep) => ep > 1 && dp % ep === 0 && isAllowed(ep)) ?? dp;
}

export function layoutOf(
  source: Source,
  sections: Section[],
  clusterRanks: number | undefined,
): Layout & { pp: number } {
  const rows = sections.flatMap((section) => section.rows);
  const calls = rows.filter(callOfRow);
  const firstOf = (group: string): Row | undefined => calls.find((row) => row.group === group);
  const sizeOf = (group: string): number | undefined =>
    calls.find((row) => row.group === group && row.numberIfAny('comm_group_size'))?.number('comm_group_size');
  const [{ rankCount }] = sections;
  if (sections.some((section) => (section.rankCount ?? rankCount) !== rankCount))
    throw source.refuse('its stages have different numbers of ranks');

  const hasStages = firstOf('pp') || rows.some(isTransfer);
  const given = {
    tp: sizeOf('tp') ?? (firstOf('tp') ? undefined : 1),
    dp: sizeOf('dp'),
    pp: sections.length > 1 ? sections.length : (sizeOf('pp') ?? (hasStages ? undefined : 1)),
  };
  const unknown = (['tp', 'pp', 'dp'] as const).filter((axis) => !given[axis]);
  const known = (given.tp ?? 1) * (given.dp ?? 1) * (given.pp ?? 1);
  const stated = rankCount ? rankCount * sections.length : unknown.length === 0 ? known : sizeOf('all');
  const ranks = stated ?? clusterRanks;
  if (unknown.length > 1)
    throw source.refuse(
      `no row gives the size of ${unknown.map((axis) => `${axis}_group`).join(' or ')}: put it in the column comm_group_size`,
    );
  checkRankCount(source, ranks);
  if (unknown.length === 1 && ranks % known !== 0)
    throw source.refuse(`its groups need a multiple of ${known} ranks, but there are ${ranks}`);
  const { tp = ranks / known, pp = ranks / known } = given;
  const dp = ranks / (tp * pp);

  const [withTp, replicas] = [sizeOf('ep_tp'), sizeOf('ep_dp')];
  const statedEp = sizeOf('ep') ?? (withTp && withTp / tp) ?? (replicas && dp / replicas);
  const hasExperts = calls.some(({ group }) => group.startsWith('ep'));
  const ep = statedEp || (hasExperts && Number.isInteger(dp) ? likeliestEp(calls, tp, dp) : 1);
  const assumptions = [
    MEGATRON_ORDER,
    ...(stated ? [] : [ranksOfCluster(ranks)]),
    ...(hasExperts && !statedEp
      ? [
          `The file does not give EP, so it has the largest that fits, ${ep}. For another, put it in the comm_group_size of a row of ep_group.`,
        ]
      : []),
  ];
  return { grid: megatronGrid(source, ranks, { tp, ep, pp }), axes: AXES, assumptions, pp };
}

export function checkGroupSizes(source: Source, layout: Layout, rows: Row[]): void {
  const sizes = new Map<string, number>();
  for (const row of rows.filter((each) => callOfRow(each) && layout.axes.has(each.group))) {
    const { group, place } = row;
    const size = getOrInsert(sizes, group, () => listsOfGroup(layout, group)[0].length);
    const given = row.numberIfAny('comm_group_size');
    if (given !== undefined && given !== size)
      throw source.refuse(`${place}: its group has ${given} ranks, where the rest of the file gives it ${size}`);
  }
}
