// Matches each send of an MSCCL program with its receive, and finds an order in which all steps can run.
import { getOrInsert, plural } from '@hccl/base';
import { type Instruction, refusal } from './program.js';

interface Connection {
  sends: Instruction[];
  receives: Instruction[];
}

/** Messages match in order for each sender, receiver and channel. */
function matchMessages(instructions: Instruction[]): Map<Instruction, Instruction> {
  const connections = new Map<string, Connection>();
  const join = (side: keyof Connection, from: number, to: number, each: Instruction): void => {
    const steps = getOrInsert(connections, `${from} ${to} ${each.channel}`, () => ({ sends: [], receives: [] }))[side];
    if (steps.length > 0 && steps[0].block !== each.block)
      throw refusal(
        each.place,
        `thread block ${steps[0].block} has the same peer and channel, so their messages would mix`,
      );
    steps.push(each);
  };
  for (const each of instructions) {
    if (each.sendsTo !== undefined) join('sends', each.gpu, each.sendsTo, each);
    if (each.receivesFrom !== undefined) join('receives', each.receivesFrom, each.gpu, each);
  }
  const senders = new Map<Instruction, Instruction>();
  for (const { sends, receives } of connections.values()) {
    const [unreceived, unsent] = [sends[receives.length], receives[sends.length]];
    if (unreceived)
      throw refusal(
        unreceived.place,
        `it sends on channel ${unreceived.channel}, but GPU ${unreceived.sendsTo} never receives that`,
      );
    if (unsent)
      throw refusal(
        unsent.place,
        `it receives on channel ${unsent.channel}, but GPU ${unsent.receivesFrom} never sends that`,
      );
    receives.forEach((receive, i) => {
      if (receive.count !== sends[i].count)
        throw refusal(
          receive.place,
          `it expects ${plural(receive.count, 'chunk')}, but ${sends[i].place} sends ${sends[i].count}`,
        );
      senders.set(receive, sends[i]);
    });
  }
  return senders;
}

export class Order {
  /** Each comes after all that it waits for. */
  readonly instructions: Instruction[];
  private readonly senders: Map<Instruction, Instruction>;
  private readonly positions = new Map<Instruction, number>();

  constructor(all: Instruction[]) {
    this.senders = matchMessages(all);
    const waits = new Map(all.map((each) => [each, this.awaitedBy(each).length]));
    const waiters = new Map<Instruction, Instruction[]>();
    for (const each of all)
      for (const earlier of this.awaitedBy(each)) getOrInsert(waiters, earlier, () => []).push(each);
    this.instructions = all.filter((each) => waits.get(each) === 0);
    // The list grows while it is walked.
    for (const each of this.instructions) {
      this.positions.set(each, this.positions.size);
      for (const next of waiters.get(each) ?? []) {
        waits.set(next, waits.get(next)! - 1);
        if (waits.get(next) === 0) this.instructions.push(next);
      }
    }
    const stuck = all.find((each) => !this.positions.has(each));
    if (stuck) this.refuseCycleBehind(stuck);
  }

  senderOf(receive: Instruction): Instruction {
    return this.senders.get(receive)!;
  }

  /** Whether one step must end before another begins, however fast each thread block runs. */
  isForced(earlier: Instruction, later: Instruction): boolean {
    const position = this.positions.get(earlier)!;
    const reached = new Set([later]);
    for (const each of reached) {
      if (each.gpu === earlier.gpu && each.block === earlier.block) return true;
      for (const awaited of this.awaitedBy(each)) if (this.positions.get(awaited)! >= position) reached.add(awaited);
    }
    return false;
  }

  private awaitedBy(instruction: Instruction): Instruction[] {
    const sender = this.senders.get(instruction);
    return sender ? [...instruction.after, sender] : instruction.after;
  }

  private refuseCycleBehind(stuck: Instruction): never {
    const blockerOf = (each: Instruction): Instruction => this.awaitedBy(each).find((one) => !this.positions.has(one))!;
    const seen = new Set<Instruction>();
    let each = stuck;
    for (; !seen.has(each); each = blockerOf(each)) seen.add(each);
    throw refusal(each.place, `deadlock: it waits for ${blockerOf(each).place}, which in the end waits for it`);
  }
}
