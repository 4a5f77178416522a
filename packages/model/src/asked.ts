// The algorithms that a replay is asked for, in parts such as `library/dp=ring`: a name for each of some groups, and one
// for all others. A value of HCCL_ALGO or NCCL_ALGO may stand for the latter, and then the library runs under it.
import { choiceUnder, type ClusterModel, readAlgoLine } from '@hccl/planner';
import { isChoice, offers, type Problem } from '@hccl/schedule';
import { type CollectiveOp, dataOfOp, labelOf } from '@hccl/workload';

export interface Asked {
  names: { group: string | undefined; name: string }[];
  /** The value of the library's variable, if there is one. */
  line: string | undefined;
}

/** As it is printed for a shell. */
const ASSIGNMENT = /^[HN]CCL_ALGO=(["']?)([^"']*)\1/;

/** NCCL's own names, which are not our algorithms of the same names. Only its all-reduce has a choice. */
const NCCL_WORD = /^NCCL_ALGO=(["']?)(\w+)\1(?=\/|$)/;
const isOfVariable = (part: string): boolean => /level\d:|^\w+:\w+$/.test(part);

export function parseAsked(asked: string): Asked {
  const parts = asked.replace(NCCL_WORD, 'allreduce:$2').replace(ASSIGNMENT, '$2').split('/');
  const names = parts
    .filter((part) => !isOfVariable(part))
    .map((part) => {
      const at = part.lastIndexOf('=');
      return { group: at < 0 ? undefined : part.slice(0, at), name: part.slice(at + 1) };
    });
  return { names, line: parts.filter(isOfVariable).join('/') || undefined };
}

/** Throws for a name or a line that means nothing. */
export function checkAsked(asked: string, { catalog, network }: ClusterModel): void {
  const { names, line } = parseAsked(asked);
  for (const { name } of names) if (!isChoice(name)) catalog.get(name);
  if (line !== undefined) readAlgoLine(line, network);
}

/** The op's own algorithm, or else the one asked for. Like HCCL_ALGO, that gives way to `auto` where it does not fit. */
export function algorithmNameOf(op: CollectiveOp, asked: string, problem: Problem, model: ClusterModel): string {
  if (op.algorithm !== undefined) return op.algorithm;
  const { catalog, network, sizes } = model;
  const { names, line } = parseAsked(asked);
  const nameFor = (group: string | undefined): string | undefined =>
    names.findLast((part) => part.group === group)?.name;
  const underLine = line && (choiceUnder(line, problem, dataOfOp(op), network, sizes) ?? 'library');
  const name = nameFor(labelOf(op)) ?? underLine ?? nameFor(undefined) ?? 'library';
  return isChoice(name) || offers(catalog.get(name), problem.collective, problem.topology) ? name : 'auto';
}
