// What the calls of one job need of it.
import type { CommTable } from '../comms/comm-table.js';
import type { Census } from '../health/census.js';
import type { Throttles } from '../links/throttles.js';
import type { Tickets } from '../links/tickets.js';
import type { EventLoop } from '../loop/event-loop.js';
import type { ThreadMemory } from '../loop/thread-memory.js';
import type { Fault } from '../membership/fault.js';
import type { Membership } from '../membership/membership.js';
import type { SharedSearches } from './shared-searches.js';

export interface JobContext {
  readonly loop: EventLoop;
  readonly memory: ThreadMemory;
  readonly membership: Membership;
  readonly comms: CommTable;
  readonly census: Census;
  readonly tickets: Tickets;
  readonly throttles: Throttles;
  readonly searches: SharedSearches;
  /** False where the settings forbid it, or this machine's ranks alone outnumber its cores. */
  readonly canPoll: boolean;
  /** A fault cancels calls, which must not happen beneath one of their own methods. So it is raised a little later. */
  raiseSoon(fault: Fault): void;
}
