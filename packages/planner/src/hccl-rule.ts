// What Huawei's HCCL would run, and how to ask it for something else. Both follow its published source and guide.
import { KIB } from '@hccl/base';
import { HCCL_NAMES, podsOf, serversOf } from '@hccl/cluster';
import type { Fabric } from '@hccl/fabric';
import { meanCount, type Pattern, patternOf, type Problem } from '@hccl/schedule';

type Product = 'a2' | '910a' | 'a3';

/** A fabric file is taken for an A2 cluster. */
const productOf = ({ name }: Fabric): Product => (name === '910a' || name === 'a3' ? name : 'a2');

const isPowerOfTwo = (n: number): boolean => (n & (n - 1)) === 0;
const isSliced = (pattern: Pattern): boolean => ['allReduce', 'reduceScatter', 'allGather'].includes(pattern);

export interface HcclChoice {
  /** Our name for it. */
  algorithm: string;
  reason: string;
}

function inside(product: Product, devices: number): string {
  if (product === 'a3') return devices % 2 === 0 && devices > 2 ? 'double-ring' : 'ring';
  if (product === '910a') return devices === 4 ? 'mesh' : devices === 8 ? 'double-ring' : 'ring';
  return 'mesh';
}

function between(product: Product, pattern: Pattern, servers: number): HcclChoice {
  const halving = servers >= 8 || servers === 2 || servers === 4;
  let algorithm = !halving ? 'ring' : product === 'a3' ? 'nhr' : 'rhd';
  if ((pattern === 'broadcast' && algorithm === 'ring') || (pattern === 'reduce' && algorithm === 'nhr'))
    algorithm = 'rhd';
  if (product === 'a2' && isSliced(pattern)) {
    return {
      algorithm: servers < 4 ? 'ring' : 'nhr',
      reason: 'its estimate gives ring below 4 servers and NHR from 4 up',
    };
  }
  if (pattern === 'scatter' && algorithm === 'rhd') algorithm = 'ring';
  return { algorithm, reason: `its fixed rule for ${servers} servers` };
}

/** Undefined for gather, which HCCL does not offer. */
export function hcclChoice(problem: Problem, fabric: Fabric): HcclChoice | undefined {
  const { topology } = problem;
  const [product, pattern] = [productOf(fabric), patternOf(problem.collective)];
  const [servers, pods] = [serversOf(topology), podsOf(topology)];
  const devices = servers[0].length;
  const even = servers.every((ranks) => ranks.length === devices);
  const bytes = meanCount(problem) * problem.elementBytes;
  if (pattern === 'gather') return undefined;
  if (pattern === 'allToAll') {
    if (product === 'a3' || (product === 'a2' && servers.length === 1))
      return { algorithm: 'mesh', reason: 'a direct full mesh is supported' };
    if (!even || devices === 1) return { algorithm: 'pairwise', reason: 'servers are unequal or hold one device' };
    return {
      algorithm: product === 'a2' ? 'pipeline' : 'mesh+pairwise',
      reason: 'servers are equal and hold several devices',
    };
  }
  if (servers.length === 1) {
    const doubling =
      product === '910a' &&
      pattern === 'allReduce' &&
      devices >= 4 &&
      devices <= 8 &&
      isPowerOfTwo(devices) &&
      bytes <= KIB * KIB;
    if (doubling) return { algorithm: 'rd', reason: 'a 910A server doubles recursively up to 1 MiB' };
    return { algorithm: inside(product, devices), reason: 'inside one server the hardware decides' };
  }
  if (!even) return { algorithm: 'ring', reason: 'unequal servers fall back to one ring over all ranks' };
  if (isSliced(pattern) && pods.some((pod) => pod.length !== pods[0].length))
    return { algorithm: 'ahc', reason: 'the pods are unequal' };
  const large = pattern === 'allReduce' ? bytes / topology.length >= KIB * KIB : bytes >= 32 * KIB;
  if (product === 'a2' && isSliced(pattern) && problem.collective !== 'reduceScatterV' && devices > 1 && large) {
    return {
      algorithm: 'pipeline',
      reason: `each rank's share is at least ${pattern === 'allReduce' ? '1 MiB' : '32 KiB'}`,
    };
  }
  const { algorithm, reason } = between(product, pattern, pods.length > 1 ? pods[0].length : servers.length);
  return { algorithm: `${inside(product, devices)}+${algorithm}${pods.length > 1 ? '+nhr' : ''}`, reason };
}

const A2_BETWEEN_SERVERS: Record<string, string[]> = {
  allReduce: ['ring', 'rhd', 'nhr', 'nb', 'pipeline'],
  reduceScatter: ['ring', 'rhd', 'nhr', 'nb', 'pipeline'],
  allGather: ['ring', 'rhd', 'nhr', 'nb', 'pipeline'],
  broadcast: ['rhd', 'nhr', 'nb'],
  reduce: ['ring', 'rhd'],
  scatter: ['ring', 'nhr', 'nb'],
  reduceScatterV: ['ring', 'nhr', 'nb'],
  allGatherV: ['ring', 'nhr', 'nb', 'pipeline'],
  allToAll: ['pipeline', 'pairwise'],
  allToAllV: ['pipeline', 'pairwise'],
};

/** The algorithms that HCCL_ALGO can select on such a cluster, each with its line. Empty where HCCL ignores it. */
export function hcclAlgoLines(problem: Problem, fabric: Fabric): { algorithm: string; line: string }[] {
  const servers = serversOf(problem.topology);
  const [product, pattern] = [productOf(fabric), patternOf(problem.collective)];
  if (servers.length === 1 || servers.some((ranks) => ranks.length !== servers[0].length)) return [];
  const listed = A2_BETWEEN_SERVERS[problem.collective] ?? [];
  const only = (names: string[]): string[] => listed.filter((name) => names.includes(name));
  const names = {
    a2: listed,
    '910a': only(['ring', 'rhd', 'nhr', 'nb']),
    a3: [...only(['ring', 'nhr', 'nb']), ...(isSliced(pattern) ? ['ahc'] : [])],
  };
  const top = podsOf(problem.topology).length > 1 ? '+nhr' : '';
  return names[product].map((name) => ({
    algorithm: ['pipeline', 'ahc', 'pairwise'].includes(name)
      ? name
      : `${inside(product, servers[0].length)}+${name}${top}`,
    line: `${pattern.toLowerCase()}=level0:NA;level1:${HCCL_NAMES[name]}`,
  }));
}
