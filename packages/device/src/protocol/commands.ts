// What the host and the device thread say to each other. The host sends commands, most of which queue an op, and the
// device thread sends notices. Addresses are in device memory, and times are on the machine's clock.
import type { ErrorRecord } from '@hccl/base';
import type { RpcMessage } from '../rpc.js';
import type { CallSpec } from './call-spec.js';

export interface KernelLaunch {
  url: string;
  exportName: string;
  grid: number;
  block: number;
  sharedBytes: number;
  args: unknown[];
}

export type CopyDirection = 'toDevice' | 'toHost';

export interface CopySpec {
  /** Undefined if either array is plain, and so only the host can do the copying. */
  addresses: { to: number; from: number } | undefined;
  bytes: number;
  /** The copy's time on the host link, dilation included. Undefined if it does not cross that link. */
  crossing: { direction: CopyDirection; wireMs: number; latencyMs: number } | undefined;
}

// The flags of a call. Staging is the host's copying of plain arrays to and from device memory.
/** The call's `send` or `recv` is the address of a staging buffer, which holds one round. */
export const SEND_STAGED = 1;
export const RECV_STAGED = 2;
/** The host must stage each round before it runs. */
export const NEEDS_STAGING = 4;
/** The first round is staged already. */
export const PRESTAGED = 8;
/** The result goes to shared memory, where a kernel may look next. So the call ends only once it has been put there. */
export const SHARED_RESULT = 16;

/** In place of a round's number: the host must copy the last round's result out, and nothing in. */
export const NO_ROUND = -1;

export interface CallArguments {
  /** The id under which the host defined the call's spec. */
  spec: number;
  send: number;
  recv: number;
  timeoutMs: number;
  flags: number;
  /** Of a send or a receive, and else 0. */
  tag: number;
}

/** A bundle is one call that stands for several of a group. Those are its parts, and lie end to end in each block. */
export interface BundleSpec {
  /** For each part, where in a block it ends, in elements. */
  ends: number[];
  /** Copies in device memory before and after the parts run, as quadruples of (part, to, from, bytes). */
  before: Float64Array;
  after: Float64Array;
  /** The parts that, on this rank, cannot run together with those before them. */
  cuts: number[];
  /** The ops that hold the places of parts which other calls need, or which need others. By part. */
  gates: { part: number; id: number }[];
}

export type OpSpec =
  /** Does nothing. */
  | { type: 'mark' }
  /** Does nothing, and keeps a sticky error from the ops behind it. */
  | { type: 'sync' }
  /** The same, and the host does nothing until it has ended. */
  | { type: 'blockingSync' }
  /** Waits for ops of other streams too. */
  | { type: 'join'; others: number[] }
  /** Holds the place of one part of a bundle. */
  | { type: 'gate' }
  /** Asks the host to stage, by which the host learns that its turn has come. */
  | { type: 'consult' }
  /** Does nothing, and gives as its time when the op before it was due to end. */
  | { type: 'deadline' }
  | { type: 'hold'; until: number }
  /** Stands for compute that takes this long. Such ops run one at a time, whatever their streams. */
  | { type: 'occupy'; ms: number }
  | { type: 'copy'; copy: CopySpec }
  | { type: 'launch'; launch: KernelLaunch }
  | ({ type: 'call' } & CallArguments)
  | ({ type: 'bundle'; bundle: BundleSpec } & CallArguments);

/** `after` is the id of the op before it in its stream, or 0. */
export type OpCommand = OpSpec & { id: number; after: number };

/** Lets go the work behind ops that have failed, and names those that would read their results, each with the cause. */
export interface Acknowledgement {
  type: 'acknowledge';
  failed: number[];
  dropped: [id: number, cause: ErrorRecord][];
}

/** The results of others that an op uses. It is dropped if one of `needs` fails, or if there is a `causeToDrop`. */
export interface Dependencies {
  needs: readonly number[] | undefined;
  causeToDrop: ErrorRecord | undefined;
}

/** Gives a spec of the communicator `comm` its number. It takes the place of the spec `replaces`, unless that is 0. */
export interface SpecDefinition {
  type: 'define';
  id: number;
  comm: number;
  spec: CallSpec;
  replaces: number;
}

export type Command =
  | OpCommand
  | ({ type: 'dependent'; op: OpCommand } & Dependencies)
  | Acknowledgement
  | SpecDefinition
  /** The two answers to a `stage` notice. */
  | { type: 'staged'; id: number; send: number; recv: number }
  | { type: 'unstaged'; id: number; error: ErrorRecord }
  | RpcMessage;

/** What a call that has failed leaves in device arrays. */
export interface Aftermath {
  /** Whether it has begun to write its receive buffer. */
  hasWritten: boolean;
  /** Of a bundle: how many of its parts have their results. */
  partsDone: number;
}

export type Notice =
  | { type: 'done'; id: number; time: number }
  /** A sticky error also fails the later ops of its stream, up to the next `sync`. */
  | { type: 'failed'; id: number; error: ErrorRecord; isSticky: boolean; aftermath: Aftermath | undefined }
  /** The op waits until the host has staged this round or, in a bundle, its parts up to this one. */
  | { type: 'stage'; id: number; round: number }
  /** A receive from any rank has found its sender. */
  | { type: 'matched'; id: number; peer: number }
  /** The device thread is about to end. A host that is blocked would not see that by itself. */
  | { type: 'crashed'; cause: string }
  | RpcMessage;
