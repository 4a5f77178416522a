// Jobs whose root picks a free port and a secret, and hands them to the other ranks by some means of the caller's.
import { randomBytes } from 'node:crypto';
import { allowedPorts, type Environment, formatAddress, readSettings, variable } from '@hccl/cluster';
import type { Communicator } from './communicator.js';
import { initIn, type InitOptions } from './init.js';
import { processHost } from './process-host.js';

export interface RootInfo {
  address: string;
  secret: string;
}

const SECRET_BYTES = 24;
/** The addresses at which this process listens as a root. */
const ownRoots = new Set<string>();

const tokenFor = (secret: string): string => secret + (variable(process.env, 'HCCL_TOKEN') ?? '');

/** Listens for a job before its `init`. */
export async function openRoot(host: string): Promise<RootInfo> {
  const { env } = process;
  const secret = randomBytes(SECRET_BYTES).toString('base64url');
  const { tls } = readSettings({}, { HCCL_TLS: env.HCCL_TLS });
  const port = await processHost().engine.ask.openRoot(host, allowedPorts(env) ?? [0], {
    token: tokenFor(secret),
    tls,
  });
  const address = formatAddress({ host, port });
  ownRoots.add(address);
  return { address, secret };
}

/** `rank` and `size` say who the ranks are, whatever launched them. */
export function initAtRoot(
  { address, secret }: RootInfo,
  { rank, size }: { rank: number; size: number },
  env: Environment,
  options: InitOptions,
): Promise<Communicator> {
  const placed = { ...env, RANK_ID: String(rank), RANK_SIZE: String(size) };
  return initIn(placed, { ...options, rootAddress: address, token: tokenFor(secret), rank }, ownRoots.has(address));
}
