// Makes sweeps of the calls in a job's profile: one for each collective, shape of group and algorithm.
import type { Source } from '@hccl/files';
import { elementBytesOf, groupBy, median, messageOf, plural, printable, show } from '@hccl/base';
import { parseShape, serversOf, shapeOf, type Topology } from '@hccl/cluster';
import { maxRanksPredicted } from '@hccl/planner';
import { operationNamed, rowsToFit, type Labels, type LogReading, type Sweep } from '@hccl/planner/calibration';
import { readAscendTimes, type Omission, type ProfileFiles, type TimedCall } from '@hccl/workload';

const INNER_ALGORITHMS: Record<string, string> = { MESH: 'mesh', RING: 'ring' };
const OUTER_ALGORITHMS: Record<string, string> = { RING: 'ring', HD: 'rhd', NHR: 'nhr', NHR_V1: 'nhr', NB: 'nb' };
const WHOLE_ALGORITHMS: Record<string, string> = { PIPELINE: 'pipeline', AHC: 'ahc', AHC_BROKE: 'ahc' };
/** From this many servers, HCCL's default is never a ring. */
const MANY_SERVERS = 8;

const REASONS: Record<Omission | 'shape', string> = {
  size: 'whose size or group is not recorded in full, as in an uneven call or below Level1',
  wait: "whose wait for peers cannot be told from the rest, which needs every member's folder, or a large call and Level1",
  overlap: 'that ran beside another transfer',
  shape: "whose servers are unknown, which needs Level1, or the job's shape as in FOLDER@shape=2x8",
};

/**
 * `alg_type` is what the communicator was set up with, and not what HCCL then chose for a size. So it names an algorithm
 * only where it is not the default, which means that HCCL_ALGO forced it.
 */
function algorithmOf({ algType = '', operator }: TimedCall, shape: string): string | undefined {
  const servers = serversOf(parseShape(shape)).length;
  const [inner, outer] = String(algType).split('-');
  const isRingByDefault = servers < MANY_SERVERS && !Number.isInteger(Math.log2(servers));
  const defaults = isRingByDefault ? ['RING'] : ['HD', ...(inner === 'MESH' ? [] : ['NHR'])];
  if (servers === 1 || defaults.includes(outer) || operator === 'allToAll') return undefined;
  if (Object.hasOwn(WHOLE_ALGORITHMS, outer)) return WHOLE_ALGORITHMS[outer];
  const isKnown = Object.hasOwn(INNER_ALGORITHMS, inner) && Object.hasOwn(OUTER_ALGORITHMS, outer);
  return isKnown ? `${INNER_ALGORITHMS[inner]}+${OUTER_ALGORITHMS[outer]}` : undefined;
}

function worldOf(source: Source, shape: string | undefined): Topology | undefined {
  try {
    return shape === undefined ? undefined : parseShape(shape);
  } catch (error) {
    throw source.refuse(messageOf(error));
  }
}

const operationOf = ({ operator }: TimedCall): Sweep['operation'] =>
  operator === 'send' || operator === 'recv' ? 'sendRecv' : operator;

/** The profiler records no reduction. */
function pointOf(alike: TimedCall[]): Sweep['points'][number] {
  const [{ bytes, dtype }] = alike;
  const timeUs = median(alike.map((call) => call.timeUs));
  return { bytes, timeUs, elementBytes: elementBytesOf(dtype), data: { dtype, op: 'sum' } };
}

/** `given.shape` is that of the whole job, and `given.collective` picks one. */
export async function sweepsOfProfile(files: ProfileFiles[], given: Labels, reading: LogReading): Promise<Sweep[]> {
  const { source, note } = reading;
  const world = worldOf(source, given.shape);
  const { calls, worldSize, hcclAlgo } = await readAscendTimes(files, world?.length);
  const isOutside = (call: TimedCall | Omission): boolean =>
    typeof call === 'object' && Boolean(call.members?.some((rank) => !world![rank]));
  if (world && (world.length !== worldSize || calls.some(isOutside)))
    throw source.refuse(`@shape has ${plural(world.length, 'rank')}, and the job does not`);

  const omitted: (keyof typeof REASONS)[] = [];
  const omit = (reason: keyof typeof REASONS): [] => {
    omitted.push(reason);
    return [];
  };
  const rows = calls.flatMap((call) => {
    if (typeof call === 'string') return omit(call);
    const collective = operationOf(call);
    if (given.collective && operationNamed(given.collective) !== collective) return [];
    const shape = world && call.members ? shapeOf(call.members.map((rank) => world[rank])) : call.shape;
    if (!shape) return omit('shape');
    return { ...call, collective, shape, algo: algorithmOf(call, shape) };
  });
  const reasons = groupBy(omitted, (reason) => reason).map((some) => `${some.length} ${REASONS[some[0]]}`);
  if (rows.length === 0) {
    const wanted = given.collective ? `call of ${show(given.collective)}` : 'call';
    throw source.refuse([`it has no ${wanted} that gives a time`, ...reasons].join('; it has '));
  }
  if (omitted.length > 0) note(`of its ${calls.length} calls, these are left out: ${reasons.join('; ')}`);
  if (hcclAlgo && !given.algo && rows.some(({ algo, shape }) => !algo && !shape.startsWith('1x')))
    note(
      `it sets HCCL_ALGO to ${printable(hcclAlgo)}, but some calls are taken to be of the library's own choice; add @algo=NAME to say otherwise`,
    );

  return groupBy(rows, ({ collective, shape, algo }) => `${collective} ${shape} ${algo}`).map((some) => {
    const [{ collective: operation, shape, algo }] = some;
    const topology = parseShape(shape);
    const limit = operation === 'sendRecv' ? 2 : maxRanksPredicted(operation);
    if (topology.length > limit)
      throw source.refuse(
        `it has ${operation} on ${topology.length} ranks, and the limit is ${limit}; pick another with @collective`,
      );
    const points = groupBy(some, ({ bytes, dtype }) => `${bytes} ${dtype}`).map(pointOf);
    const algorithm = given.algo ?? algo ?? 'library';
    return { file: source.path!, vendor: 'hccl', operation, topology, algorithm, points: rowsToFit(points, reading) };
  });
}
