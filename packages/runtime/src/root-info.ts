// Jobs whose root picks a free port and a secret, and hands them to the other ranks by some means of the caller's.
import {
  allowedPorts,
  type Environment,
  formatAddress,
  givenToken,
  newToken,
  readSettings,
  rootAddress,
  type Security,
  securityFor,
} from '@hccl/settings';
import type { Communicator } from './communicator.js';
import { initIn, type InitOptions } from './init.js';
import { processHost } from './process-host.js';

export interface RootInfo {
  address: string;
  secret: string;
  /** Whether others may read all this. The secret then only tells jobs apart, and a rank needs the usual token too. */
  isPublic: boolean;
}

/** The addresses at which this process listens as a root. */
const ownRoots = new Set<string>();

function securityAt(host: string, { secret, isPublic }: Omit<RootInfo, 'address'>): Security {
  const { env } = process;
  const given = givenToken({}, env);
  const settings = readSettings({}, { HCCL_TLS: env.HCCL_TLS });
  const { token, tls } = securityFor({ host, port: 0 }, isPublic ? given : `${secret}${given ?? ''}`, settings, env);
  return { token: isPublic ? secret + token : token, tls };
}

/** Listens for a job before its `init`. */
export async function openRoot(host: string, isPublic: boolean): Promise<RootInfo> {
  const info = { secret: newToken(), isPublic };
  const port = await processHost().engine.ask.openRoot(host, allowedPorts(process.env) ?? [0], securityAt(host, info));
  const address = formatAddress({ host, port });
  ownRoots.add(address);
  return { address, ...info };
}

/** `rank` and `size` say who the ranks are, whatever launched them. */
export function initAtRoot(
  info: RootInfo,
  { rank, size }: { rank: number; size: number },
  env: Environment,
  options: InitOptions,
): Promise<Communicator> {
  const { address } = info;
  const security = securityAt(rootAddress({}, address, rank).host, info);
  const placed = { ...env, RANK_ID: String(rank), RANK_SIZE: String(size) };
  return initIn(placed, { ...options, ...security, rootAddress: address, rank }, ownRoots.has(address));
}
