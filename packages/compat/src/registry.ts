// HCCL knows communicators by name. These are the names in use in this process.
import { badArgument, HcclError, show } from '@hccl/base';
import { adapterOf, type Communicator, isCommunicator } from '@hccl/runtime';
import { present } from './arguments.js';

/** The communicator of `hccl-node` itself, so that a program may mix the two interfaces. */
export type HcclComm = Communicator;

export const WORLD_NAME = 'hccl_world_group';
const MAX_NAME_BYTES = 127;

/** Undefined while one of that name is being made. */
const byName = new Map<string, HcclComm | undefined>();
const names = new WeakMap<HcclComm, string>();

export const isNameTaken = (name: string): boolean => byName.has(name);

export function commOf(what: string, comm: HcclComm | null | undefined): HcclComm {
  if (!isCommunicator(present(what, 'comm', comm)))
    throw badArgument(`${what}: comm is ${show(comm)}, not a communicator`);
  return comm!;
}

export const nameOf = (comm: HcclComm): string => names.get(comm) ?? WORLD_NAME;

export function claimName(what: string, name: string): void {
  if (typeof name !== 'string' || name === '' || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw badArgument(`${what}: the name ${show(name)} must be text of 1 to ${MAX_NAME_BYTES} bytes`);
  }
  if (byName.has(name)) throw badArgument(`${what}: the name ${show(name)} is in use`);
  byName.set(name, undefined);
}

/** Fills a name that was claimed or, with no communicator, gives it up. */
export function settleName(name: string, comm: HcclComm | undefined): void {
  if (comm) {
    names.set(comm, name);
    byName.set(name, comm);
  } else byName.delete(name);
}

/** Without a communicator of that very name, the world is the first one made. */
export function named(what: string, name: string): HcclComm {
  const comm = byName.get(name) ?? (name === WORLD_NAME ? [...byName.values()].find(Boolean) : undefined);
  if (comm) return comm;
  throw new HcclError('HCCL_E_NOT_FOUND', `${what}: there is no communicator named ${show(name)}`);
}

export async function destroy(comm: HcclComm): Promise<void> {
  const done = comm.destroy();
  // Its sub-communicators go with it.
  for (const [name, each] of byName) if (each && adapterOf(each).isClosed) byName.delete(name);
  await done;
}

export async function destroyAll(): Promise<void> {
  await Promise.all([...byName.values()].map((comm) => comm && destroy(comm)));
}
