// What every rank of `hccl bench` runs. Rank 0 alone predicts and reports; all decisions come from shared numbers.
import { formatBytes, largest, median, range } from '@hccl/base';
import { roundBytesOf, variable } from '@hccl/cluster';
import { Advisor, bytesOf, predict } from '@hccl/planner';
import type { Communicator } from '@hccl/runtime';
import { meanCount, type Problem, strict } from '@hccl/schedule';
import { Workload } from './checked-call.js';
import type { BenchEvent, BenchJob, Row, Timing } from './job.js';
import { busFactorOf, problemOf } from './problems.js';
import { type Sample, Stopwatch } from './stopwatch.js';

/** A dilated call lasts this many times its unthrottled self, and long enough that timer error is small beside it. */
const HEADROOM = 3;
const LEAST_CALL_MS = 200;
const MOST_DOUBLINGS = 5;
const MOST_CALL_MS = 30_000;
/** The engine flags many calls that were on time in the end, so a row this near its prediction is cleared. */
const CLOSE_ENOUGH = 0.03;
const ROW_MS = 1000;
/** Stands where a collective has its algorithm. */
const DIRECT = 'direct';

const roundUp = (value: number): number => {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(value)) - 1);
  return Math.ceil(value / unit) * unit;
};

class Bench {
  private readonly stopwatch: Stopwatch;
  private readonly advisor: Advisor | undefined;
  private label = '';

  constructor(
    private readonly comm: Communicator,
    private readonly job: BenchJob,
    private readonly emit: (event: BenchEvent) => void,
  ) {
    const { catalog, topology, settings } = comm.member.world;
    this.stopwatch = new Stopwatch(comm);
    this.advisor = comm.rank === 0 ? new Advisor(catalog, topology, settings) : undefined;
  }

  async measureSize(bytes: number, index: number): Promise<Row[]> {
    const { job, comm } = this;
    const problem = problemOf(job, comm.member.topology, bytes);
    const names = job.algorithms.length === 0 ? [undefined] : [...new Set((await this.expand(problem)).flat())];
    const workloads = (job.inPlaceToo ? [false, true] : [false]).map(
      (inPlace) => new Workload(comm, job, problem, inPlace),
    );
    const rows: Row[] = [];
    for (const [i, name] of names.entries()) {
      this.label = `size ${index + 1} of ${job.sizes.length} (${formatBytes(bytes)}), algorithm ${i + 1} of ${names.length} (${name ?? 'auto'})`;
      rows.push(await this.measureRow(problem, workloads, name));
    }
    for (const workload of workloads) workload.free();
    const [best] = rows.filter((row) => !row.hostBound && !row.wrong).sort((a, b) => a.timeUs - b.timeUs);
    if (best) best.winner = true;
    return rows;
  }

  /** Replaces `all` by the candidates of `plan`. Rank 0 works them out, and sends each as the numbers of its levels. */
  private async expand(problem: Problem): Promise<string[][]> {
    if (!this.job.algorithms.includes('all')) return [this.job.algorithms];
    const bare = this.comm.member.world.catalog.bare.map(({ name }) => name);
    const listed = this.advisor?.candidates(problem).candidates.map(({ algorithm }) => algorithm.split('+')) ?? [];
    const [codes] = await this.comm.exchange(
      range(3 * (bare.length + 6)).map((i) => bare.indexOf(listed[Math.floor(i / 3)]?.[i % 3])),
    );
    const all = range(codes.length / 3).map((i) =>
      codes
        .slice(3 * i, 3 * i + 3)
        .flatMap((code) => bare[code] ?? [])
        .join('+'),
    );
    return this.job.algorithms.map((name) => (name === 'all' ? all.filter(Boolean) : [name]));
  }

  private async measureRow(problem: Problem, [workload, inPlace]: Workload[], name: string | undefined): Promise<Row> {
    const { comm, job, stopwatch } = this;
    this.emit({ type: 'progress', text: this.label });
    // The first call dials links and builds the plan.
    await stopwatch.setDilation(0);
    const first = await stopwatch.time(workload, name, job.check > 0);
    const before = await this.bytesSent();
    const probe = await stopwatch.time(workload, name, false);
    const sent = (await this.bytesSent()).map((total, peer) => total - before[peer]);
    const isSendRecv = job.collective === 'sendRecv';
    const algorithm = isSendRecv
      ? DIRECT
      : await comm.device.queue.request<string>('lastAlgorithm', comm.member.handle);
    const [[predictedUs]] = await comm.exchange([comm.rank === 0 ? this.predictedUs(algorithm, problem) : 0]);
    const time = (each: Workload): Promise<Timing> =>
      this.timeRow(problem, each, name, Math.min(first.wallMs, probe.wallMs), predictedUs);
    const timing = await time(workload);
    return {
      requested: (isSendRecv ? DIRECT : name) ?? variable(process.env, 'HCCL_ALGO') ?? 'auto',
      algorithm,
      bytes: bytesOf(problem),
      count: isSendRecv ? bytesOf(problem) / problem.elementBytes : Math.round(meanCount(problem)),
      ...timing,
      wrong: timing.wrong === null ? null : Math.max(timing.wrong, first.wrong),
      predictedUs,
      winner: false,
      ...(inPlace && { inPlace: await time(inPlace) }),
      ...(job.countLinks && { linkBytes: await comm.exchange(sent) }),
    };
  }

  private predictedUs(name: string, problem: Problem): number {
    const { catalog, settings } = this.comm.member.world;
    const roundBytes = roundBytesOf(settings);
    // A send's round is all for one peer, where an all-to-all's is shared among them.
    if (this.job.collective === 'sendRecv')
      return predict(catalog.get('mesh'), problem, settings.fabric, roundBytes * this.comm.size).predictedUs;
    return predict(name === strict.name ? strict : catalog.get(name), problem, settings.fabric, roundBytes).predictedUs;
  }

  private async bytesSent(): Promise<number[]> {
    const { links } = await this.comm.stats();
    return range(this.comm.size).map((rank) => links.find(({ peer }) => peer === rank)?.bytesSent ?? 0);
  }

  private async timeRow(
    problem: Problem,
    workload: Workload,
    name: string | undefined,
    probeMs: number,
    predictedUs: number,
  ): Promise<Timing> {
    const { job, stopwatch } = this;
    const paced = this.comm.member.world.settings.fabric.paced && predictedUs > 0;
    const auto = paced && job.dilation === 'auto';
    const wanted = auto
      ? roundUp(Math.max(1, (1000 * Math.max(HEADROOM * probeMs, LEAST_CALL_MS)) / predictedUs))
      : job.dilation;
    let wrong = 0;
    for (let dilation = paced ? (wanted as number) : 1, doublings = 0; ; dilation *= 2, doublings++) {
      const callMs = Math.max(probeMs, paced ? (predictedUs * dilation) / 1000 : 1);
      const iterations = job.iterations ?? Math.max(3, Math.min(paced ? 20 : 200, Math.floor(ROW_MS / callMs)));
      const warmups = job.warmups ?? (paced ? 0 : Math.ceil(iterations / 2));
      const mayRetry = auto && doublings < MOST_DOUBLINGS && 2 * callMs <= MOST_CALL_MS;
      const usOf = ({ wallMs }: Sample): number => (1000 * wallMs) / dilation;
      const isOff = (timeUs: number): boolean => Math.abs(timeUs / predictedUs - 1) > CLOSE_ENOUGH;
      this.emit({ type: 'progress', text: paced ? `${this.label}, dilation ${dilation}` : this.label });
      await stopwatch.setDilation(paced ? dilation : 0);
      const samples: Sample[] = [];
      const spoilt = (): boolean =>
        2 * samples.filter((sample) => sample.late && isOff(usOf(sample))).length >= iterations;
      for (let i = -warmups; i < iterations && !(mayRetry && spoilt()); i++) {
        // Checking would evict the caches between unpaced calls, so of those only the last is checked.
        const sample = await stopwatch.time(workload, name, job.check > 0 && (paced || i === iterations - 1));
        wrong = Math.max(wrong, sample.wrong);
        if (i >= 0) samples.push(sample);
      }
      const times = samples.map(usOf);
      const timeUs = median(times);
      const hostBound = samples.some((sample) => sample.late) && isOff(timeUs);
      if (mayRetry && (hostBound || samples.length < iterations)) continue;
      const algbwGBps = bytesOf(problem) / timeUs / 1000;
      return {
        dilation,
        timeUs,
        spread: times.length > 1 ? (largest(times) - Math.min(...times)) / timeUs : null,
        algbwGBps,
        busbwGBps: algbwGBps * busFactorOf(job.collective, this.comm.size),
        wrong: job.check > 0 ? wrong : null,
        hostBound,
        iterations,
        warmups,
      };
    }
  }
}

/** Gives whether every result was right. Only rank 0 emits. */
export async function measure(comm: Communicator, job: BenchJob, emit: (event: BenchEvent) => void): Promise<boolean> {
  const report = comm.rank === 0 ? emit : (): void => {};
  const bench = new Bench(comm, job, report);
  report({ type: 'ranks', pids: (await comm.exchange([process.pid])).flat() });
  let right = true;
  for (const [index, bytes] of job.sizes.entries()) {
    const rows = await bench.measureSize(bytes, index);
    right &&= rows.every((row) => !row.wrong && !row.inPlace?.wrong);
    report({ type: 'size', rows });
  }
  return right;
}
