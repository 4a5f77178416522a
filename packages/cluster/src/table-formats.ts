// The four layouts that HCCL's rank tables have had, each read into one list of entries.
import * as v from 'valibot';
import { show, sum } from '@hccl/base';
import { anyList, label, list, openObject, readFields, remark, type Source, whole } from '@hccl/files';

/** One rank as a table lists it. */
export interface Entry {
  rank: number;
  server: string;
  pod?: string;
  /** -1 for a rank on the host's CPU. */
  device?: number;
  deviceIp?: string;
  hostIp?: string;
  containerIp?: string;
  /** Where the file lists it. */
  place: string;
}

export interface Reading {
  source: Source;
  warn(message: string): void;
}

type Format = (document: unknown, reading: Reading) => Entry[];

const count = v.optional(whole(0));
const deviceId = v.optional(whole(-1));

/** A wrong count may mean that part of the file was lost, so it is never only a warning. */
function checkCount({ source }: Reading, key: string, stated: number | undefined, listed: number): void {
  if (stated !== undefined && stated !== listed) throw source.refuse(`${key} is ${stated}, but ${listed} are listed`);
}

function checkUnique({ source }: Reading, listKey: string, key: string, names: string[]): void {
  const seen = new Map<string, number>();
  names.forEach((name, i) => {
    const first = seen.get(name);
    if (first !== undefined) {
      throw source.refuse(`${key} ${show(name)} is used twice, at ${listKey}[${first}] and ${listKey}[${i}]`);
    }
    seen.set(name, i);
  });
}

const serverTable = openObject({
  version: remark,
  server_count: count,
  server_list: list(
    openObject({
      server_id: label,
      host_ip: remark,
      container_ip: remark,
      device: list(openObject({ rank_id: whole(0), device_id: deviceId, device_ip: remark, super_device_id: remark })),
    }),
  ),
  super_pod_list: v.nullish(
    anyList(openObject({ super_pod_id: label, server_list: list(openObject({ server_id: label })) })),
  ),
});

function podsByServer(table: v.InferOutput<typeof serverTable>, reading: Reading): Map<string, string> {
  const podOf = new Map<string, string>();
  const pods = table.super_pod_list ?? [];
  if (pods.length === 0) return podOf;
  if (table.version !== '1.2') reading.warn('super_pod_list is used here, but HCCL reads it only in version 1.2');
  checkUnique(
    reading,
    'super_pod_list',
    'super_pod_id',
    pods.map((pod) => pod.super_pod_id),
  );
  const known = new Set(table.server_list.map((server) => server.server_id));
  pods.forEach((pod, i) =>
    pod.server_list.forEach(({ server_id: id }, j) => {
      const place = `super_pod_list[${i}].server_list[${j}].server_id is ${show(id)}`;
      if (!known.has(id)) throw reading.source.refuse(`${place}, which is not in server_list`);
      if (podOf.has(id)) throw reading.source.refuse(`${place}, which is already in pod ${show(podOf.get(id))}`);
      podOf.set(id, pod.super_pod_id);
    }),
  );
  const homeless = [...known].find((id) => !podOf.has(id));
  if (homeless !== undefined) throw reading.source.refuse(`server_id ${show(homeless)} is in no pod of super_pod_list`);
  if (table.server_list.some((server) => server.device.some((device) => device.super_device_id === undefined))) {
    reading.warn('a device has no super_device_id, which HCCL needs in a table with pods');
  }
  return podOf;
}

const readServerList: Format = (document, reading) => {
  const table = readFields(reading.source, serverTable, document);
  checkUnique(
    reading,
    'server_list',
    'server_id',
    table.server_list.map((server) => server.server_id),
  );
  checkCount(reading, 'server_count', table.server_count, table.server_list.length);
  const podOf = podsByServer(table, reading);
  return table.server_list.flatMap((server, i) =>
    server.device.map((device, j) => ({
      rank: device.rank_id,
      server: server.server_id,
      pod: podOf.get(server.server_id),
      device: device.device_id,
      deviceIp: device.device_ip,
      hostIp: server.host_ip,
      containerIp: server.container_ip,
      place: `server_list[${i}].device[${j}]`,
    })),
  );
};

const readNodeList: Format = (document, reading) => {
  const rank = openObject({ rank_id: whole(0), device_id: deviceId, rank_ip: remark });
  const schema = openObject({ node_list: list(openObject({ node_addr: label, ranks: list(rank) })) });
  return readFields(reading.source, schema, document).node_list.flatMap((node, i) =>
    node.ranks.map((entry, j) => ({
      rank: entry.rank_id,
      server: node.node_addr,
      device: entry.device_id,
      deviceIp: entry.rank_ip,
      place: `node_list[${i}].ranks[${j}]`,
    })),
  );
};

const readRankList: Format = (document, reading) => {
  const level = openObject({ net_layer: whole(0), net_instance_id: label });
  const rank = openObject({ rank_id: whole(0), device_id: deviceId, local_id: deviceId, level_list: list(level) });
  const table = readFields(reading.source, openObject({ rank_count: count, rank_list: list(rank) }), document);
  checkCount(reading, 'rank_count', table.rank_count, table.rank_list.length);
  const entries = table.rank_list.map((entry, i) => {
    const [server, pod] = [0, 1].map((layer) => entry.level_list.find((each) => each.net_layer === layer));
    if (!server) throw reading.source.refuse(`rank_list[${i}].level_list has no net_layer 0, which names the server`);
    return {
      rank: entry.rank_id,
      server: server.net_instance_id,
      pod: pod?.net_instance_id,
      device: entry.local_id ?? entry.device_id,
      place: `rank_list[${i}]`,
    };
  });
  // Layer 1 is a level of pods only if it holds whole servers.
  const podOf = new Map(entries.map(({ server, pod }) => [server, pod]));
  if (entries.every(({ server, pod }) => podOf.get(server) === pod)) return entries;
  reading.warn('net_layer 1 divides a server, so all servers are taken to be in one pod');
  return entries.map((entry) => ({ ...entry, pod: undefined }));
};

const readGroupList: Format = (document, reading) => {
  const device = openObject({ device_id: whole(0), device_ip: remark, rank_id: count });
  const instance = openObject({ server_id: label, rank_id: count, devices: list(device) });
  const group = openObject({ instance_count: count, device_count: count, instance_list: list(instance) });
  const table = readFields(reading.source, openObject({ group_count: count, group_list: list(group) }), document);
  checkCount(reading, 'group_count', table.group_count, table.group_list.length);
  const entries = table.group_list.flatMap(({ instance_count, device_count, instance_list }, g) => {
    checkCount(reading, `group_list[${g}].instance_count`, instance_count, instance_list.length);
    const devices = sum(instance_list.map((each) => each.devices.length));
    checkCount(reading, `group_list[${g}].device_count`, device_count, devices);
    return instance_list.flatMap((each, i) =>
      each.devices.map((listed, d) => ({
        rank: listed.rank_id ?? each.rank_id ?? -1,
        server: each.server_id,
        device: listed.device_id,
        deviceIp: listed.device_ip,
        place: `group_list[${g}].instance_list[${i}].devices[${d}]`,
      })),
    );
  });
  const unnumbered = entries.filter((entry) => entry.rank < 0);
  if (unnumbered.length === 0) return entries;
  if (unnumbered.length < entries.length) {
    throw reading.source.refuse(`${unnumbered[0].place} has no rank_id, though others have one`);
  }
  // HCCL's numbering: by server_id as text, then by device_id.
  entries.sort((a, b) => (a.server === b.server ? a.device - b.device : a.server < b.server ? -1 : 1));
  return entries.map((entry, rank) => ({ ...entry, rank }));
};

/** Each format by the key that holds its ranks, with the versions that HCCL reads it under. */
export const FORMATS: Record<string, { read: Format; versions: (string | undefined)[] }> = {
  server_list: { read: readServerList, versions: ['1.0', '1.2'] },
  node_list: { read: readNodeList, versions: ['1.1'] },
  rank_list: { read: readRankList, versions: ['2.0'] },
  group_list: { read: readGroupList, versions: [undefined] },
};
