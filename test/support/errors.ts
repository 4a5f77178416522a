// Expectations of the errors that fail a communicator.
import { expect } from 'vitest';

export const fatal = (code, ranks, message = /./) =>
  expect.objectContaining({ code, ranks, fatal: true, message: expect.stringMatching(message) });

export const everyone = (count, expected) => Array.from({ length: count }, () => expected);
