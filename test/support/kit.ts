// What the body of a test gets as its third argument, on real ranks and on virtual ones.
import assert from 'node:assert/strict';
import { decode, encode } from 'hccl-node';
import * as conformance from './conformance.js';

const describe = ({ code, diagnostic, ranks, fatal, message }) => ({ code, diagnostic, ranks, fatal, message });

/** What a promise rejects with, as plain data; 'resolved' if it does not. */
export const failure = (promise) => promise.then(() => 'resolved', describe);

export const COMMON_KIT = { ...conformance, assert, decode, encode, failure };
