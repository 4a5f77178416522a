// A job's token, and whether it is encrypted. These stay out of `Settings`, which a program can reach and print.
import { badSetting } from '@hccl/base';
import { type Address, formatAddress, isLoopback } from './addresses.js';
import { type Environment, variable } from './launchers.js';
import type { SettingOptions, Settings } from './settings.js';
import { tokenInFile, usersToken } from './token-file.js';

export interface Security {
  token: string;
  tls: boolean;
}

const isInsecure = (env: Environment): boolean => variable(env, 'HCCL_INSECURE') === '1';

/** The token that the user has chosen, if any. */
export function givenToken({ token }: SettingOptions, env: Environment): string | undefined {
  if (typeof (token ?? '') !== 'string') throw badSetting('the option token is not text');
  const file = variable(env, 'HCCL_TOKEN_FILE');
  return token || (variable(env, 'HCCL_TOKEN') ?? (file && tokenInFile(file)));
}

/** All ranks have a root on loopback or none has, so they agree on the defaults. */
export function securityFor(
  root: Address,
  given: string | undefined,
  { tls }: Pick<Settings, 'tls'>,
  env: Environment,
): Security {
  if (isInsecure(env)) {
    if (tls && !given)
      throw badSetting('HCCL_TLS takes its key from the token, and HCCL_INSECURE=1 leaves the job with none');
    return { token: given ?? '', tls: tls ?? false };
  }
  if (isLoopback(root.host)) return { token: given ?? usersToken(), tls: tls ?? false };
  if (given) return { token: given, tls: tls ?? true };
  throw badSetting(
    `the root address ${root.port ? formatAddress(root) : root.host} is beyond loopback, so others could reach this job: ` +
      'set HCCL_TOKEN to the same secret on every rank, or HCCL_INSECURE=1 on a network that you trust',
  );
}
