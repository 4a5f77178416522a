// Commands the ranks of one library. They live through a whole race, and are stopped while the others have their turns.
// A command is a word and a number, and each rank answers with a number:
//   CASE BYTES         prepares that case
//   check 0            makes one call on known data, and gives the wrong elements
//   time CALLS         gives microseconds a call, from a barrier
import { on, once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';

const ANSWER_MS = 120_000;

// A stopped rank would outlive us. One that runs sees its socket close, and ends.
const resumers = new Set<() => unknown>();
process.on('exit', () => resumers.forEach((resume) => resume()));

export type Launcher = (ranks: number, port: number) => Promise<unknown>;
export type Contender = Awaited<ReturnType<typeof enlist>>;

/** `launch(port)` starts `size` ranks, and resolves once they have ended. */
export async function enlist(size, launch) {
  const server = createServer({ noDelay: true }).listen(0, '127.0.0.1');
  const connections = on(server, 'connection');
  await once(server, 'listening');
  const ended = launch(server.address().port);
  const early = ended.then(() => Promise.reject(new Error('the ranks ended before the race did')));
  const unlessEnded = (promise) => Promise.race([promise, early]);
  async function next(lines) {
    const { done, value } = await unlessEnded(lines.next());
    // The launcher knows why a rank has gone.
    return done ? early : Number(value);
  }
  const ranks = [];
  while (ranks.length < size) {
    const [socket] = (await unlessEnded(connections.next())).value;
    const lines = createInterface(socket)[Symbol.asyncIterator]();
    ranks.push({ socket, lines, pid: await next(lines) });
  }
  server.close();
  const signal = (name) => ranks.forEach(({ pid }) => process.kill(pid, name));
  let stopped = false;
  const resume = () => stopped && signal('SIGCONT');
  resumers.add(resume);
  function giveUp(command) {
    signal('SIGKILL');
    throw new Error(`${size} ranks did not answer "${command}" within ${ANSWER_MS / 1000} s`);
  }
  let selected: string | undefined;
  return {
    /** Prepares a case, unless it is the current one. */
    async select(word: string, bytes: number): Promise<void> {
      if (selected !== `${word} ${bytes}`) await this.ask(word, bytes);
      selected = `${word} ${bytes}`;
    },
    /** The largest of the ranks' answers. */
    async ask(word, number = 0) {
      resume();
      stopped = false;
      for (const { socket } of ranks) socket.write(`${word} ${number}\n`);
      const timer = setTimeout(() => giveUp(`${word} ${number}`), ANSWER_MS);
      const answers = await Promise.all(ranks.map(({ lines }) => next(lines)));
      clearTimeout(timer);
      signal('SIGSTOP');
      stopped = true;
      return Math.max(...answers);
    },
    /** Gives what `launch` resolved to. */
    async dismiss() {
      resumers.delete(resume);
      resume();
      for (const { socket } of ranks) socket.end();
      return ended;
    },
  };
}

for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => process.exit(1));
