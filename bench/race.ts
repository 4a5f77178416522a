// Times several libraries on one case. Their turns are short and alternate, so that all meet the same noise.
import { median } from './common.js';

const TURN_US = 150_000;
/** V8 compiles a function well only after some thousands of runs, and then again for each branch that is new. */
const REHEARSAL = { calls: 10_000, us: 4_000_000 };
const GLANCE = { calls: 50, us: 200_000 };
const WARM_UP = { calls: 5000, us: 1_000_000 };

async function check({ name, contender, bytes }, collective) {
  const wrong = await contender.ask('check');
  if (wrong !== 0) throw new Error(`${name} gave ${wrong} wrong elements in ${collective} of ${bytes} bytes`);
}

/** Prepares a case, and runs it untimed until either limit is reached. Gives how many calls fill a turn. */
async function warmUp(entry, collective, limit) {
  const { contender, bytes } = entry;
  await contender.ask(collective, bytes);
  await check(entry, collective);
  let calls = 1;
  for (let made = 0, spent = 0; made < limit.calls && spent < limit.us;) {
    const us = await contender.ask('time', calls);
    made += calls;
    spent += us * calls;
    calls = Math.max(3, Math.min(8 * calls, Math.round(TURN_US / us)));
  }
  return calls;
}

/** Takes a contender through the sizes briefly, and then through many calls of the first. */
export async function rehearse(entry, collective, sizes) {
  for (const bytes of sizes) await warmUp({ ...entry, bytes }, collective, GLANCE);
  await warmUp({ ...entry, bytes: sizes[0] }, collective, REHEARSAL);
}

/** Each of `field` has a `name`, a `contender` from `enlist`, and `bytes`. Gives their median microseconds a call. */
export async function race(field, collective, turns) {
  const calls = [];
  for (const entry of field) calls.push(await warmUp(entry, collective, WARM_UP));
  const times = field.map(() => []);
  for (let turn = 0; turn < turns; turn++) {
    for (const [i, { contender }] of field.entries()) times[i].push(await contender.ask('time', calls[i]));
  }
  for (const entry of field) await check(entry, collective);
  return times.map(median);
}
