// Tokens that are kept in files. The first process to need one makes it, so that nobody has to set it up.
import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { badSetting, messageOf, printable, systemCode } from '@hccl/base';

const TOKEN_BYTES = 24;
const OTHERS_RIGHTS = 0o077;

export const newToken = (): string => randomBytes(TOKEN_BYTES).toString('base64url');

/** Of the processes that race to make the file, one wins, and none can read it half written. */
function create(file: string): void {
  const draft = `${file}.${newToken()}`;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(draft, `${newToken()}\n`, { flag: 'wx', mode: 0o600 });
    linkSync(draft, file);
  } catch (error) {
    if (systemCode(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

function readOrCreate(file: string, check?: (file: string) => void): string {
  if (!existsSync(file)) create(file);
  check?.(file);
  const token = readFileSync(file, 'utf8').trim();
  if (token === '') throw new Error(`${file} is empty`);
  return token;
}

function checkPrivate(file: string): void {
  const stats = lstatSync(file);
  // Windows has neither owners' numbers nor these rights, and keeps a user's folders private by itself.
  const isShared = process.geteuid && (stats.uid !== process.geteuid() || (stats.mode & OTHERS_RIGHTS) !== 0);
  if (!stats.isFile() || isShared) throw new Error(`${file} is not a file that only this user can read`);
}

export function tokenInFile(file: string): string {
  try {
    return readOrCreate(file);
  } catch (error) {
    throw badSetting(printable(`HCCL_TOKEN_FILE can be neither read nor made: ${messageOf(error)}`));
  }
}

/** The same for all of this user's processes on this machine. A container's user may have no home to keep it in. */
export function usersToken(): string {
  const places = [
    (): string => join(homedir(), '.hccl-node', 'token'),
    (): string => join(tmpdir(), `hccl-node-${process.geteuid?.()}.token`),
  ];
  const problems: string[] = [];
  for (const place of places) {
    try {
      return readOrCreate(place(), checkPrivate);
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  const remedy = 'Set HCCL_TOKEN to the same secret on every rank';
  throw badSetting(printable(`there is no place for this user's token: ${problems.join('; ')}. ${remedy}`));
}
