// A rank's side of the referee's protocol, step for step as in driver.h.
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import type { Communicator } from 'hccl-node';

export interface Case {
  call(): unknown;
  /** Makes one call on known data, and gives the number of wrong elements. */
  check(): Promise<number>;
  free?(): unknown;
}

export interface Conduct {
  prepare(word: string, bytes: number): Case | Promise<Case>;
  repeat?(call: Case['call'], calls: number): Promise<void>;
  /** How many cases stay prepared, for a job that takes turns with itself. */
  kept?: number;
}

async function oneByOne(call: Case['call'], calls: number): Promise<void> {
  for (let n = 0; n < calls; n++) await call();
}

export async function obey(comm: Communicator, port: number, { prepare, repeat = oneByOne, kept = 1 }: Conduct) {
  const referee = connect(port, '127.0.0.1');
  referee.write(`${process.pid}\n`);
  /** The current one is first. */
  let cases: { key: string; prepared: Case }[] = [];
  async function answer(word: string, number: number): Promise<number> {
    if (word === 'check') return cases[0].prepared.check();
    if (word === 'time') {
      await comm.barrier();
      const start = performance.now();
      await repeat(cases[0].prepared.call, number);
      return (1000 * (performance.now() - start)) / number;
    }
    const key = `${word} ${number}`;
    const known = cases.find((each) => each.key === key);
    cases = cases.filter((each) => each !== known);
    if (cases.length === kept) await cases.pop()!.prepared.free?.();
    cases.unshift(known ?? { key, prepared: await prepare(word, number) });
    return 0;
  }
  for await (const line of createInterface(referee)) {
    const [word, number] = line.split(' ');
    const result = await answer(word, Number(number));
    await comm.barrier();
    referee.write(`${result}\n`);
  }
}
