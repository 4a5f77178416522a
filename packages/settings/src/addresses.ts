// Works out where the root listens, and which interface and ports a rank uses.
import { isIP } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { badSetting, messageOf, show } from '@hccl/base';
import { type Environment, launchedRank, variable, wholeVariable } from './launchers.js';
import { slurmRootNode } from './slurm.js';
import type { Entry } from '@hccl/cluster';

export interface Address {
  host: string;
  port: number;
}

/** HCCL's own 60000 is an ephemeral port on Linux, where a dialler can connect to itself. */
export const DEFAULT_PORT = 29600;

export const formatAddress = ({ host, port }: Address): string => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;

export const isLoopback = (host: string): boolean =>
  host.toLowerCase() === 'localhost' || (isIP(host) !== 0 && /^((::ffff:)?127\.|[0:]+:0*1$)/i.test(host));

function checkPort(port: number, name: string): number {
  if (port < 1 || port > 65535) throw badSetting(`${name} gives port ${port}, but a port is from 1 to 65535`);
  return port;
}

function checkHost(host: string, name: string): string {
  if (isIP(host) || /^\w[\w.-]*$/.test(host)) return host;
  throw badSetting(`${name} gives ${show(host)}, which is neither a host name nor an address`);
}

function parseAddress(text: string, name: string, defaultPort: number): Address {
  // Only IPv6 has two colons. Asking `isIP` of any other text would compile its pattern for that, which takes 5 ms.
  if (/:.*:/.test(text) && isIP(text)) return { host: text, port: defaultPort };
  const match = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(text);
  if (!match) throw badSetting(`${name} is ${show(text)}, but must be host:port, with an IPv6 address in brackets`);
  return { host: checkHost(match[1] ?? match[2], name), port: checkPort(Number(match[3] ?? defaultPort), name) };
}

function localAddresses(): { name: string; address: string; family: string }[] {
  try {
    return Object.entries(networkInterfaces()).flatMap(([name, addresses = []]) =>
      addresses.filter((each) => !each.scopeid).map(({ address, family }) => ({ name, address, family })),
    );
  } catch (error) {
    throw badSetting(
      `this machine's network interfaces cannot be listed (${messageOf(error)}). ` +
        'With HCCL_ROOT set, and neither HCCL_IF_IP nor HCCL_SOCKET_IFNAME, they need not be',
    );
  }
}

/** Decided without any look-up, so that a table of someone else's cluster causes no traffic. */
function namesThisMachine(text: string): boolean {
  if (isIP(text)) return localAddresses().some(({ address }) => address === text.toLowerCase());
  return text.toLowerCase() === hostname().toLowerCase();
}

function hostInTable(entries: Entry[], rank: number): string | undefined {
  const field = (['containerIp', 'hostIp', 'server'] as const).find((key) => {
    const own = entries[rank][key];
    return entries[0][key] !== undefined && own !== undefined && namesThisMachine(own);
  });
  return field && checkHost(entries[0][field]!, "the rank table's entry for rank 0");
}

/** Where rank 0 listens for the others. */
export function rootAddress(env: Environment, given: string | undefined, rank: number, entries?: Entry[]): Address {
  const port = checkPort(wholeVariable(env, 'HCCL_IF_BASE_PORT') ?? DEFAULT_PORT, 'HCCL_IF_BASE_PORT');
  if (given !== undefined) return parseAddress(given, 'HCCL_ROOT', port);
  // A launcher names this machine even for a job that never leaves it, and such a job needs no token on loopback.
  const loopback = launchedRank(env)?.allLocal ? '127.0.0.1' : undefined;
  const master = variable(env, 'MASTER_ADDR');
  if (master !== undefined) {
    // Under its agent store, torchrun itself listens on MASTER_PORT.
    const shift = /^(true|1)$/i.test(variable(env, 'TORCHELASTIC_USE_AGENT_STORE') ?? '') ? 1 : 0;
    const masterPort = wholeVariable(env, 'MASTER_PORT');
    return {
      host: loopback ?? checkHost(master.replace(/^\[(.*)\]$/, '$1'), 'MASTER_ADDR'),
      port: masterPort === undefined ? port : checkPort(masterPort + shift, 'MASTER_PORT'),
    };
  }
  if (loopback) return { host: loopback, port };
  const node = slurmRootNode(env);
  if (node !== undefined) return { host: checkHost(node, 'SLURM_STEP_NODELIST'), port };
  return { host: (entries && hostInTable(entries, rank)) ?? '127.0.0.1', port };
}

/** The address that HCCL_IF_IP or HCCL_SOCKET_IFNAME picks for this rank, if either is set. */
export function chosenInterface(env: Environment): string | undefined {
  const ip = variable(env, 'HCCL_IF_IP');
  const names = variable(env, 'HCCL_SOCKET_IFNAME');
  if (ip === undefined && names === undefined) return undefined;
  if (ip !== undefined && isIP(ip) && isLoopback(ip)) return ip;
  const local = localAddresses();
  const have = `this machine has ${local.map(({ name, address }) => `${name} (${address})`).join(', ')}`;
  if (ip !== undefined) {
    if (isIP(ip) && namesThisMachine(ip)) return ip;
    throw badSetting(`HCCL_IF_IP is ${show(ip)}, which is not an address of this machine; ${have}`);
  }
  const [, exclude, exact, words] = /^(\^?)(=?)(.*)$/s.exec(names!)!;
  const listed = (name: string): boolean =>
    words.split(',').some((word) => (exact ? name === word.trim() : name.startsWith(word.trim())));
  const family = variable(env, 'HCCL_SOCKET_FAMILY') ?? 'AF_INET';
  if (!/^AF_INET6?$/.test(family))
    throw badSetting(`HCCL_SOCKET_FAMILY is ${show(family)}, but must be AF_INET or AF_INET6`);
  const demerit = (each: (typeof local)[number]): number =>
    (isLoopback(each.address) ? 2 : 0) + (each.family === (family === 'AF_INET' ? 'IPv4' : 'IPv6') ? 0 : 1);
  const [best] = local.filter(({ name }) => listed(name) !== Boolean(exclude)).sort((a, b) => demerit(a) - demerit(b));
  if (!best) throw badSetting(`HCCL_SOCKET_IFNAME is ${show(names)}, which matches no interface; ${have}`);
  return best.address;
}

/** The ports that HCCL_HOST_SOCKET_PORT_RANGE allows; undefined for any free one. */
export function allowedPorts(env: Environment): number[] | undefined {
  const name = 'HCCL_HOST_SOCKET_PORT_RANGE';
  const text = variable(env, name);
  if (text === undefined || text === 'auto') return undefined;
  const ports = new Set<number>();
  for (const part of text.split(',')) {
    const [, first, last = first] = /^\s*(\d+)(?:\s*-\s*(\d+))?\s*$/.exec(part) ?? [];
    if (first === undefined || Number(last) < Number(first)) {
      throw badSetting(`${name} is ${show(text)}, but must be auto, or ports and ranges such as 50000,50100-50199`);
    }
    for (let port = checkPort(Number(first), name); port <= checkPort(Number(last), name); port++) ports.add(port);
  }
  return [...ports];
}
