// What HCCL runs on an A3, after each operator's `SelectAlgfor91093`. It is the rule for single operators without zero
// copy or kernels on the vector cores. Small calls have paths of their own, which ignore HCCL_ALGO.
import { KIB, MIB, plural } from '@hccl/base';
import { patternOf, type Collective } from '@hccl/schedule';
import { isPowerOfTwo, prefersHalving, type HcclCall, type LibraryChoice } from './call.js';

const SMALL_BLOCK_BYTES = 512 * KIB;
const SMALL_ACROSS_SERVERS_BYTES = MIB;
const SMALL_ACROSS_PODS_BYTES = 16 * KIB;
const MIDDLE_BYTES = 256 * KIB;
/** Without reduction in flight, calls across pods stay flat up to this much for each device. */
const FLAT_ACROSS_PODS_BYTES = 4 * MIB;
/** The pipeline between pods needs more than this in all, and two blocks for each rank in the buffer. */
const PIPELINE = { totalBytes: 608 * MIB, blockBytes: 4 * MIB, bufferBytesOfAllToAll: 80 * MIB };

const RING_NHR_NB = ['ring', 'nhr', 'nb'];

const small = (algorithm: string, where: string): LibraryChoice => ({
  algorithm,
  reason: `its path for small calls ${where}`,
});
const inOneServer = (algorithm: string): LibraryChoice => small(algorithm, 'in one server');
const acrossServers = (algorithm: string): LibraryChoice => small(algorithm, 'across servers');
const acrossPods = (algorithm: string): LibraryChoice => small(algorithm, 'across pods');
const middle = (algorithm: string): LibraryChoice => ({ algorithm, reason: 'its path for middling calls across pods' });
const notInFlight = (algorithm: string): LibraryChoice => ({ algorithm, reason: 'the links cannot do this reduction' });

const isBackToBack = ({ pods, servers }: HcclCall): boolean => pods === 2 && servers === 2;

function smallAllReduce(call: HcclCall): LibraryChoice | undefined {
  const { bytes, ranks, servers, devices, pods, reducesInFlight } = call;
  if (pods > 1) {
    if (call.arePodsEqual && bytes <= MIDDLE_BYTES) return middle('nhr+nhr+nhr');
    if (!reducesInFlight && bytes <= FLAT_ACROSS_PODS_BYTES * devices) return notInFlight('nhr');
    return !isBackToBack(call) && bytes <= SMALL_ACROSS_PODS_BYTES * devices ? acrossPods('nhr') : undefined;
  }
  if (servers > 1 && !reducesInFlight) return notInFlight('nhr');
  if (devices <= 2 || !reducesInFlight) return undefined;
  if (servers > 1) return bytes <= SMALL_ACROSS_SERVERS_BYTES * devices ? acrossServers('nhr') : undefined;
  return bytes <= SMALL_BLOCK_BYTES * ranks ? inOneServer('mesh') : undefined;
}

function smallAllGather(call: HcclCall): LibraryChoice | undefined {
  const { bytes, servers, devices, pods } = call;
  if (pods > 1) {
    if (!isBackToBack(call) && bytes <= SMALL_ACROSS_PODS_BYTES) return acrossPods('rhd');
    return bytes <= MIDDLE_BYTES ? middle('nhr+nhr+nhr@lanes') : undefined;
  }
  if (devices <= 2) return undefined;
  if (servers === 1) return bytes <= SMALL_BLOCK_BYTES ? inOneServer('rhd') : undefined;
  return bytes * servers <= (devices % 4 === 0 ? SMALL_ACROSS_SERVERS_BYTES : SMALL_BLOCK_BYTES)
    ? acrossServers('rhd')
    : undefined;
}

function smallReduceScatter(call: HcclCall): LibraryChoice | undefined {
  const { bytes, ranks, servers, devices, pods, reducesInFlight } = call;
  const halves = isPowerOfTwo(ranks);
  if (!reducesInFlight) {
    const isFlat = pods > 1 ? bytes <= FLAT_ACROSS_PODS_BYTES / (halves ? 1 : 2) : servers > 1;
    return isFlat ? notInFlight('rhd') : undefined;
  }
  if (pods > 1 || devices <= 2) return undefined;
  if (servers === 1) return bytes <= SMALL_BLOCK_BYTES ? inOneServer(halves ? 'rhd' : 'mesh') : undefined;
  const isSmall = halves ? bytes * servers <= SMALL_ACROSS_SERVERS_BYTES : bytes <= MIDDLE_BYTES;
  return isSmall ? acrossServers('rhd') : undefined;
}

function smallBroadcast(call: HcclCall): LibraryChoice | undefined {
  const { bytes, ranks, servers, devices, pods } = call;
  if (pods > 1) {
    if (bytes > SMALL_ACROSS_PODS_BYTES * devices) return undefined;
    return isBackToBack(call) ? middle('nhr+nhr+nhr') : acrossPods('nhr');
  }
  if (devices <= 2) return undefined;
  if (servers > 1) return bytes <= SMALL_ACROSS_SERVERS_BYTES * devices ? acrossServers('nhr') : undefined;
  return bytes <= SMALL_BLOCK_BYTES * ranks ? inOneServer('rhd') : undefined;
}

const SMALL_PATHS: Partial<Record<Collective, (call: HcclCall) => LibraryChoice | undefined>> = {
  allReduce: smallAllReduce,
  allGather: smallAllGather,
  reduceScatter: smallReduceScatter,
  broadcast: smallBroadcast,
};

function allToAll(call: HcclCall): LibraryChoice {
  const hasBuffer = call.bufferBytes >= PIPELINE.bufferBytesOfAllToAll;
  if (isBackToBack(call) && call.arePodsEqual && call.devices > 1 && hasBuffer)
    return { algorithm: 'pipeline', reason: 'there are two pods of one server each' };
  return { algorithm: 'mesh', reason: 'a direct full mesh is supported' };
}

function onUnequalServers({ pattern, isSliced, pods, arePodsEqual, asked = 'nhr' }: HcclCall): LibraryChoice {
  if (!isSliced || !arePodsEqual)
    return {
      algorithm: pattern === 'broadcast' ? 'nhr' : 'ring',
      reason: 'on unequal servers it runs one level over all ranks',
    };
  const algorithm = `ring+${asked}${pods > 1 ? '+nhr' : ''}`;
  return { algorithm, reason: 'its ARS executor takes unequal servers', heeds: RING_NHR_NB };
}

/** What may run between servers, and what does by default. */
function betweenServers({ collective, isSliced, servers }: HcclCall): { heeds: string[]; usual: string } {
  if (collective === 'reduce') return { heeds: [], usual: 'ring' };
  if (collective === 'broadcast') return { heeds: ['nhr', 'nb'], usual: 'nhr' };
  const heeds = isSliced && !collective.endsWith('V') ? [...RING_NHR_NB, 'ahc'] : RING_NHR_NB;
  // HCCL counts all the communicator's servers, and not those of one pod.
  return { heeds, usual: prefersHalving(servers) ? 'nhr' : 'ring' };
}

function betweenPods({ collective, bytes, ranks, bufferBytes, reducesInFlight }: HcclCall): string {
  if (collective === 'reduce') return 'ring';
  if (!['allGather', 'reduceScatter'].includes(patternOf(collective))) return 'nhr';
  const isLarge = bytes * ranks > PIPELINE.totalBytes && bufferBytes / ranks / 2 >= PIPELINE.blockBytes;
  // Its pipeline is a ring between pods that overlaps the levels below, as our chunks always do.
  return isLarge && reducesInFlight && !collective.endsWith('V') ? 'ring@lanes' : 'nhr@lanes';
}

export function choiceOnA3(call: HcclCall): LibraryChoice {
  const { pattern, servers, devices, pods, asked } = call;
  if (pattern === 'allToAll') return allToAll(call);
  if (!call.areServersEqual || (!call.arePodsEqual && !call.isSliced)) return onUnequalServers(call);
  const shortcut = SMALL_PATHS[call.collective]?.(call);
  if (shortcut) return shortcut;
  const inside = devices % 2 === 0 && devices > 2 ? 'double-ring' : 'ring';
  if (servers === 1) return { algorithm: inside, reason: 'inside one server the hardware decides' };
  if (!call.arePodsEqual) return { algorithm: 'ahc', reason: 'the pods are unequal' };
  const { heeds, usual } = betweenServers(call);
  const levels = [inside, asked ?? usual, ...(pods > 1 ? [betweenPods(call)] : [])];
  const algorithm = asked === 'ahc' ? asked : levels.join('+');
  return {
    algorithm,
    reason: `its fixed rule for ${plural(servers, 'server')}`,
    heeds: servers > pods ? heeds : [],
  };
}
