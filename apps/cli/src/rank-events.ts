// The ranks of `bench` and `replay` report to their launcher in marked lines.
import { EVENT_MARK } from '@hccl/bench';
import type { JobOptions } from '@hccl/launch';
import { printTagged } from './tagged-output.js';

/** Takes the events that rank 0 prints out of the ranks' output, and shows the rest on stderr. */
export const onEvents =
  <T>(onEvent: (event: T) => void): JobOptions['onLine'] =>
  (rank, _, line, ends) =>
    line.startsWith(EVENT_MARK)
      ? onEvent(JSON.parse(line.slice(EVENT_MARK.length)))
      : printTagged(rank, 'stderr', line, ends);
