// Works out which ranks a table is of, and on which servers.
import { getOrInsert, groupBy, largest, messageOf, range } from '@hccl/base';
import { parseShape, seatRanks, shapeOf, type Topology } from '@hccl/cluster';
import { hcclCommandOf } from './preamble.js';
import { ranksShown, type Range } from './rates.js';
import type { Device, LogReading, Operation, Table } from './table.js';

/** A job that ran as several communicators at once, as under NCCL_TESTS_SPLIT. */
export interface Split {
  world: Topology;
  /** Each communicator's ranks in `world`. The sweep's topology is the shape of the first. */
  groups: number[][];
}

export interface Layout {
  /** Of one communicator. */
  topology: Topology;
  /** By server of `topology`, where the log lists all of them and its times are of no others. Names may repeat. */
  hosts?: string[];
  split?: Split;
}

/** A layout, and what the user should know if it is the one that is used. */
type Finding = Layout & { remark?: string };

const ANY: Range = { min: 1, max: Infinity };
const holds = ({ min, max }: Range, ranks: number): boolean => min <= ranks && ranks <= max;
const sizesOf = (servers: unknown[][]): string => servers.map(({ length }) => length).join('+');

function topologyOf(shape: string, { source }: LogReading): Topology {
  try {
    return parseShape(shape);
  } catch (error) {
    throw source.refuse(messageOf(error));
  }
}

/** Containers on several machines often have one name. No two ranks can share a device, so one that repeats is another server's. */
function serversIn(devices: Device[]): Device[][] {
  const seen = new Map<string, Device[]>();
  const serverOf = (device: Device): string =>
    `${device.host} ${getOrInsert(seen, `${device.host} ${device.number} ${device.busId}`, () => []).push(device)}`;
  return groupBy(devices, serverOf);
}

function ofWholeList(devices: Device[], reading: LogReading): Finding {
  const servers = serversIn(devices);
  const seated = servers.flat();
  const groups = groupBy(range(seated.length), (rank) => seated[rank].group);
  const inFirst = servers.map((server) => server.filter(({ group }) => group === seated[0].group));
  const topology = topologyOf(sizesOf(inFirst.filter(({ length }) => length > 0)), reading);
  // The times are a mean over all groups, so they are not of the first one's servers alone.
  const hosts = inFirst.every(({ length }) => length > 0) ? servers.map(([{ host }]) => host) : undefined;
  if (groups.length === 1) {
    const hasTwins = new Set(hosts).size < servers.length;
    const remark = `devices repeat under one host name, so it is taken to be of ${shapeOf(topology)}`;
    return { topology, hosts, ...(hasTwins && { remark }) };
  }
  const world = seatRanks(servers.flatMap((server, i) => server.map(() => ({ server: String(i) }))));
  const areAlike = groups.every(({ length }) => length === topology.length);
  const remark = `it is of ${groups.length} communicators at once, ${areAlike ? 'each' : 'the first'} of ${shapeOf(topology)}`;
  return { topology, hosts, split: { world, groups }, remark };
}

/** People cut long lists short. What is left must show where a server ends, and the rows how many there are. */
function ofShortenedList(devices: Device[], isEndCut: boolean, shown: Range, reading: LogReading): Finding | undefined {
  const size = largest(devices.map(({ number }) => number)) + 1;
  const listed = devices.at(-1)!.rank + 1;
  const fewest = Math.ceil(Math.max(listed, shown.min) / size) * size;
  const ranks = !isEndCut && holds(shown, listed) ? listed : fewest + size > shown.max ? fewest : 0;
  const isRegular = devices.every(({ rank, number, group }) => number === rank % size && group === devices[0].group);
  const showsEnd = devices.some(
    ({ rank, number }, i) => number === size - 1 && (devices[i + 1]?.rank ?? ranks) === rank + 1,
  );
  if (!isRegular || !showsEnd || ranks % size !== 0 || !holds(shown, ranks)) return undefined;
  const shape = `${ranks / size}x${size}`;
  const remark = `it lists only ${devices.length} of its ${ranks} ranks, and is taken to be of ${shape}`;
  return { topology: topologyOf(shape, reading), remark };
}

function layoutInLog(table: Table, shown: Range, reading: LogReading): Finding | undefined {
  const shape = table.shape ?? hcclCommandOf(table).shape;
  const devices = (table.devices ?? []).toSorted((a, b) => a.rank - b.rank);
  const isGapless = devices.length > 0 && devices.every(({ rank }, i) => rank === i);
  const listed = isGapless ? ofWholeList(devices, reading) : undefined;
  if (shape !== undefined) return { hosts: listed?.hosts, topology: topologyOf(shape, reading) };
  const isEndCut = table.isListShortened ?? false;
  if (listed && !isEndCut && listed.topology.length >= shown.min) return listed;
  return devices.length > 0 ? ofShortenedList(devices, isEndCut, shown, reading) : undefined;
}

const describe = ({ min, max }: Range): string =>
  min === max ? String(min) : max === Infinity ? `${min} or more` : `${min} to ${max}`;

/**
 * What the user gives counts first, then what the log says, and then the file's name. The rows must bear out either of
 * the last two. Undefined if there is none of them.
 */
export function layoutOf(
  table: Table,
  operation: Operation,
  shapes: { given?: string; inName?: string },
  reading: LogReading,
): Layout | undefined {
  const { source, note } = reading;
  const shown = ranksShown(table, operation);
  const { remark, ...own } = layoutInLog(table, shown ?? ANY, reading) ?? { topology: undefined };
  const shape = shapes.given ?? (own.topology ? undefined : shapes.inName);
  const topology = shape === undefined ? own.topology : topologyOf(shape, reading);
  if (!topology) return undefined;
  const isOwn = own.topology !== undefined && shapeOf(own.topology) === shapeOf(topology);
  if (isOwn && remark) note(remark);
  if (own.topology && !isOwn)
    note(`it seems to be of ${shapeOf(own.topology)}, but is taken to be of ${shapeOf(topology)}, as @shape says`);
  else if (!shown)
    note(`its bus bandwidths are not those of ${operation} on ${topology.length} ranks, so check that it is of that`);
  else if (!holds(shown, topology.length)) {
    const problem = `its rows are those of ${operation} on ${describe(shown)} ranks, and not on ${shapeOf(topology)}`;
    if (shapes.given === undefined)
      throw source.refuse(`${problem}; give the shape of one communicator with @shape, or its @collective`);
    note(`${problem}, as @shape says`);
  }
  return isOwn ? { ...own, topology } : { topology };
}
