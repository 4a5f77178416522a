import type { Seat } from '@hccl/cluster';
import type { Fabric, Level } from './presets.js';

/** How chunks get from one rank to another. Times are in emulated milliseconds. */
export interface Route {
  link: string;
  /** Names the port at either end. Routes of one rank with the same port compete for it. */
  sendPort: number;
  receivePort: number;
  sendMsPerByte: number;
  receiveMsPerByte: number;
  latencyMs: number;
}

export const msPerByte = (bandwidthGBps: number): number => 1e-6 / bandwidthGBps;

/** The level that joins two seats, and its shared port: negative, or 0 where the pair has a link of its own. */
function levelBetween(fabric: Fabric, from: Seat, to: Seat): [Level, number] {
  if (!fabric.paced) return [from.server === to.server ? fabric.intraServer : fabric.interServer, -1];
  if (from.pod !== to.pod && fabric.interPod) return [fabric.interPod, -4];
  if (from.server !== to.server) return [fabric.interServer, -3];
  const { groupSize, interGroup, intraServer } = fabric;
  if (groupSize && interGroup && Math.floor(from.device / groupSize) !== Math.floor(to.device / groupSize)) {
    return [interGroup, -2];
  }
  return [intraServer, intraServer.wiring === 'switch' ? -1 : 0];
}

export function routeBetween(fabric: Fabric, from: Seat, to: Seat): Route {
  const [level, port] = levelBetween(fabric, from, to);
  const ends = [from.worldRank, to.worldRank];
  const rates = [level.bandwidthGBps, level.bandwidthGBps];
  const latencies: (number | undefined)[] = [];
  // Ports first, so that an override for the pair has the last word.
  for (const size of [1, 2]) {
    for (const { ranks, bandwidthGBps, latencyUs } of fabric.overrides) {
      if (ranks.length !== size || !ranks.every((rank) => ends.includes(rank))) continue;
      for (const end of ranks.map((rank) => ends.indexOf(rank))) {
        rates[end] = bandwidthGBps ?? rates[end];
        latencies[end] = latencyUs ?? latencies[end];
      }
    }
  }
  if (port === 0) rates.fill(Math.min(...rates));
  return {
    link: level.link,
    sendPort: port || to.worldRank,
    receivePort: port || from.worldRank,
    sendMsPerByte: msPerByte(rates[0]),
    receiveMsPerByte: msPerByte(rates[1]),
    latencyMs: Math.max(latencies[0] ?? level.latencyUs, latencies[1] ?? level.latencyUs) / 1000,
  };
}
