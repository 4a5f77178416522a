// What every rank of `hccl bench` runs: a row for each size and algorithm. Rank 0 alone predicts and reports.
import { formatBytes, ignore, range } from '@hccl/base';
import { roundBytesOf, variable } from '@hccl/cluster';
import { Network } from '@hccl/fabric';
import { Advisor, bytesOf, COMPOSITIONS_SHOWN, predict } from '@hccl/planner';
import { adapterOf, type CommAdapter, type Communicator } from '@hccl/runtime';
import { meanCount, type Problem, strict } from '@hccl/schedule';
import { CheckedCall } from './checked-call.js';
import type { BenchEvent, BenchJob, Row, Timing } from './job.js';
import { problemOf } from './problems.js';
import { type RowInputs, RowTimer } from './row-timer.js';
import { Stopwatch } from './stopwatch.js';

/** Stands where a collective has its algorithm. */
const DIRECT = 'direct';
/** The most levels that a composed algorithm has. */
const MAX_LEVELS = 3;

class Bench {
  private readonly adapter: CommAdapter;
  private readonly stopwatch: Stopwatch;
  private readonly advisor: Advisor | undefined;
  private label = '';

  constructor(
    private readonly comm: Communicator,
    private readonly job: BenchJob,
    private readonly emit: (event: BenchEvent) => void,
  ) {
    this.adapter = adapterOf(comm);
    this.stopwatch = new Stopwatch(comm);
    const { catalog, topology, fabric, settings } = this.adapter;
    this.advisor = comm.rank === 0 ? new Advisor(catalog, topology, fabric, roundBytesOf(settings)) : undefined;
  }

  async measureSize(bytes: number, index: number): Promise<Row[]> {
    const { job, comm } = this;
    const problem = problemOf(job, this.adapter.topology, bytes);
    const names = await this.algorithmsFor(problem);
    const calls = [new CheckedCall(comm, job, problem, false)];
    if (job.inPlaceToo) calls.push(new CheckedCall(comm, job, problem, true));
    const rows: Row[] = [];
    for (const [i, name] of names.entries()) {
      const size = `size ${index + 1} of ${job.sizes.length} (${formatBytes(bytes)})`;
      this.label = `${size}, algorithm ${i + 1} of ${names.length} (${name ?? 'auto'})`;
      rows.push(await this.measureRow(problem, calls, name));
    }
    for (const call of calls) call.free();
    const [best] = rows.filter((row) => !row.hostBound && !row.wrong).sort((a, b) => a.timeUs - b.timeUs);
    if (best) best.winner = true;
    return rows;
  }

  /** Undefined leaves the choice to HCCL_ALGO. */
  private async algorithmsFor(problem: Problem): Promise<(string | undefined)[]> {
    const { algorithms } = this.job;
    if (algorithms.length === 0) return [undefined];
    const all = algorithms.includes('all') ? await this.candidatesFor(problem) : [];
    return [...new Set(algorithms.flatMap((name) => (name === 'all' ? all : name)))];
  }

  /** Those that `plan` lists. Only numbers can be exchanged, so rank 0 sends each level's index among the bare names. */
  private async candidatesFor(problem: Problem): Promise<string[]> {
    const bare = this.adapter.catalog.bare.map(({ name }) => name);
    const listed = this.advisor?.candidates(problem).candidates.map(({ algorithm }) => algorithm.split('+')) ?? [];
    const slots = range(bare.length + COMPOSITIONS_SHOWN);
    const own = slots.flatMap((slot) => range(MAX_LEVELS).map((level) => bare.indexOf(listed[slot]?.[level])));
    const [indexes] = await this.adapter.exchange(own);
    const levelsIn = (slot: number): string[] =>
      indexes.slice(MAX_LEVELS * slot, MAX_LEVELS * (slot + 1)).flatMap((index) => bare[index] ?? []);
    return slots.map((slot) => levelsIn(slot).join('+')).filter(Boolean);
  }

  private async measureRow(problem: Problem, [call, inPlace]: CheckedCall[], name: string | undefined): Promise<Row> {
    const { comm, adapter, job, stopwatch } = this;
    this.emit({ type: 'progress', text: this.label });
    await stopwatch.setDilation(0);
    // The first call dials links and builds the plan, so a second one shows the unpaced time and the traffic.
    const first = await stopwatch.time(call, name, job.check > 0);
    const sentBefore = await this.bytesSent();
    const second = await stopwatch.time(call, name, false);
    const sent = (await this.bytesSent()).map((total, peer) => total - sentBefore[peer]);

    const isSendRecv = job.collective === 'sendRecv';
    const algorithm = isSendRecv ? DIRECT : await adapter.lastAlgorithm();
    const [[predictedUs]] = await adapter.exchange([comm.rank === 0 ? this.predictedUs(algorithm, problem) : 0]);
    const unpacedMs = Math.min(first.wallMs, second.wallMs);
    const inputs = {
      problem,
      algorithm: name,
      unpacedMs,
      predictedUs,
      isPaced: adapter.fabric.paced && predictedUs > 0,
    };
    const timing = await this.timeRow({ ...inputs, call });
    return {
      requested: (isSendRecv ? DIRECT : name) ?? variable(process.env, 'HCCL_ALGO') ?? 'auto',
      algorithm,
      bytes: bytesOf(problem),
      count: isSendRecv ? bytesOf(problem) / problem.elementBytes : Math.round(meanCount(problem)),
      ...timing,
      wrong: timing.wrong === null ? null : Math.max(timing.wrong, first.wrong),
      predictedUs,
      winner: false,
      ...(inPlace && { inPlace: await this.timeRow({ ...inputs, call: inPlace }) }),
      ...(job.countLinks && { linkBytes: await adapter.exchange(sent) }),
    };
  }

  private timeRow(inputs: RowInputs): Promise<Timing> {
    return new RowTimer(this.stopwatch, this.job, inputs).measure((dilation) =>
      this.emit({ type: 'progress', text: inputs.isPaced ? `${this.label}, dilation ${dilation}` : this.label }),
    );
  }

  private predictedUs(name: string, problem: Problem): number {
    const { catalog, fabric, settings } = this.adapter;
    const network = new Network(fabric);
    const roundBytes = roundBytesOf(settings);
    // A send's round is all for one peer, where an all-to-all's is shared among them.
    if (this.job.collective === 'sendRecv')
      return predict(catalog.get('mesh'), problem, network, roundBytes * this.comm.size).predictedUs;
    return predict(name === strict.name ? strict : catalog.get(name), problem, network, roundBytes).predictedUs;
  }

  private async bytesSent(): Promise<number[]> {
    const { links } = await this.comm.stats();
    return range(this.comm.size).map((rank) => links.find(({ peer }) => peer === rank)?.bytesSent ?? 0);
  }
}

/** Gives whether every result was right. Only rank 0 emits. */
export async function measure(comm: Communicator, job: BenchJob, emit: (event: BenchEvent) => void): Promise<boolean> {
  const report = comm.rank === 0 ? emit : ignore;
  const bench = new Bench(comm, job, report);
  report({ type: 'ranks', pids: (await adapterOf(comm).exchange([process.pid])).flat() });
  let isRight = true;
  for (const [index, bytes] of job.sizes.entries()) {
    const rows = await bench.measureSize(bytes, index);
    isRight &&= rows.every((row) => !row.wrong && !row.inPlace?.wrong);
    report({ type: 'size', rows });
  }
  return isRight;
}
