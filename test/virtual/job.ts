// Runs a whole job in this process, on a virtual clock and a transport in memory. All else is the code that real ranks
// run, down to the WebSocket frames. A seed chooses every delay, so it also chooses the interleaving, and replays it.
import { setImmediate } from 'node:timers/promises';
import { FAULT_SERVICE } from '@hccl/device';
import { COMMON_KIT } from '../support/kit.js';
import { random } from '../support/random.js';
import { nameRanks, range, seconds, Timeline } from '@hccl/base';
import { parseShape, tableFor } from '@hccl/cluster';
import { MemoryNetwork } from '@hccl/link';
import { joinJob } from '@hccl/runtime';
import { VirtualProcess } from './process.js';

const SIGNALS = { kill: 'SIGKILL', pause: 'SIGSTOP' };
/** A job that is still running after this much virtual time has hung. */
const LIMIT_MS = 300_000;
/** Most packets take as long as on loopback, and a few as long as when their reader is not scheduled. */
const DELAY = { usualUs: 100, rareUs: 5000, rareOdds: 20 };

export class VirtualJob {
  readonly timeline = new Timeline();
  readonly processes;
  /** How many packets and wake-ups there have been. */
  deliveries = 0;
  private readonly settings;
  private readonly args;
  readonly network;
  /** The processes that have been replaced. */
  private readonly former = [];
  private launch;
  private readonly env;

  /**
   * It takes the options of `runRanks`, and five more. There is a `seed`, with `instant` nothing is delayed,
   * `clocksAheadMs` sets each rank's clock, `hosts` its address, and `cores` how many its machine has.
   */
  constructor({
    shape,
    seed = 1,
    instant = false,
    clocksAheadMs = [],
    hosts = [],
    cores,
    faults = [],
    env = {},
    args,
    ...settings
  }) {
    const below = random(seed);
    const network = new MemoryNetwork(() => {
      this.deliveries++;
      return instant ? 0 : below(below(DELAY.rareOdds) === 0 ? DELAY.rareUs : DELAY.usualUs) / 1000;
    });
    const topology = parseShape(shape);
    this.args = args;
    this.network = network;
    this.env = env;
    this.settings = {
      fabric: 'none',
      // Nothing is late on virtual time.
      fullPacing: true,
      rankTable: tableFor(topology),
      rootAddress: `${hosts[0] ?? '127.0.0.1'}:29600`,
      token: 'virtual',
      ...settings,
    };
    this.processes = topology.map(
      (_, rank) =>
        new VirtualProcess(this.timeline, network, `process ${rank}`, clocksAheadMs[rank] ?? 0, hosts[rank], cores),
    );
    for (const { rank, call, action } of faults)
      this.processes[rank].host.device.bridge.rpc.remote(FAULT_SERVICE).tell.trap(call, SIGNALS[action]);
  }

  get now() {
    return this.timeline.now;
  }

  /** Runs an action from outside all processes. */
  after(ms, action) {
    this.timeline.at(this.now + ms, action);
  }

  /** Kills a rank if it still runs, and runs the program again in a new process. `options` go to its `init`. */
  restart(rank, env = { HCCL_REJOIN: '1' }, options = {}) {
    this.processes[rank].kill();
    this.former.push(this.processes[rank]);
    this.processes[rank] = new VirtualProcess(this.timeline, this.network, `process ${rank}.${this.former.length}`, 0);
    this.launch(rank, env, options);
  }

  cut(a, b) {
    this.processes[a].transport.cut(this.processes[b].transport);
  }

  /** Puts a firewall that resets connections between these ranks and all others. */
  wallOff(ranks) {
    const inside = ranks.map((rank) => this.processes[rank].transport);
    for (const { transport } of this.processes.filter((_, rank) => !ranks.includes(rank))) {
      for (const other of inside) {
        transport.rejectedBy.add(other);
        other.rejectedBy.add(transport);
      }
    }
  }

  /**
   * Runs `body(comm, args, kit)` on each rank, and gives the results by rank. A rank that was killed, or is still paused
   * when all others have ended, gives undefined. It rejects if a body throws, or if the job hangs.
   */
  run(body) {
    return this.runPrograms(async (kit) => {
      const comm = await kit.init();
      const result = await body(comm, this.args, kit);
      await comm.destroy();
      return result;
    });
  }

  /** As `run`, but each `program(kit)` calls `kit.init` for itself. */
  async runPrograms(program) {
    const { processes } = this;
    const results = processes.map(() => undefined);
    const errors = [];
    this.launch = async (rank, env, options) => {
      const process = processes[rank];
      try {
        results[rank] = await program(this.kitFor(rank, env, options));
        await process.exit();
      } catch (error) {
        errors.push(Object.assign(error, { message: `rank ${rank}: ${error.message}` }));
      }
    };
    for (const rank of processes.keys()) this.launch(rank, this.env, {});
    const running = () => range(processes.length).filter((rank) => processes[rank].state === 'running');
    const isOver = () =>
      errors.length > 0 || (running().length === 0 && processes.some(({ state }) => state === 'ended'));
    try {
      if (!(await this.timeline.run(isOver, LIMIT_MS)))
        throw new Error(`the job hung, on ${nameRanks(running())}, or took over ${seconds(LIMIT_MS)} (LIMIT_MS)`);
      if (errors.length > 0) throw errors[0];
      return results;
    } finally {
      for (const process of processes) process.kill();
      // Closing sockets still run some code.
      await setImmediate();
      for (const process of [...this.former, ...processes]) process.dispose();
    }
  }

  private kitFor(rank, env, own) {
    const process = this.processes[rank];
    return {
      ...COMMON_KIT,
      job: this,
      rank,
      process,
      env,
      init: (options) => joinJob(process.host, env, { ...this.settings, rank, ...options, ...own }),
      sleep: (ms) => process.sleep(ms),
      spin: (ms) => process.spin(ms),
    };
  }
}

/** As `onRanks`, but the body may use anything around it. It cannot launch kernels or load plug-ins. */
export const onVirtualRanks = (options, body) => new VirtualJob(options).run(body);
