// Times several libraries on one case. Their turns are short and alternate, so that all meet the same noise.
import { median } from './common.js';

const TURN_US = 150_000;
/** V8 compiles a function well only after some thousands of runs, and then again for each branch that is new. */
const REHEARSAL = { calls: 10_000, us: 4_000_000 };
const WARM_UP = { calls: 5000, us: 1_000_000 };

async function check(name, contender, collective, bytes) {
  const wrong = await contender.ask('check');
  if (wrong !== 0) throw new Error(`${name} gave ${wrong} wrong elements in ${collective} of ${bytes} bytes`);
}

/** Prepares a case, and runs it untimed until either limit is reached. Gives how many calls fill a turn. */
async function warmUp(name, contender, collective, bytes, limit) {
  await contender.ask(collective, bytes);
  await check(name, contender, collective, bytes);
  let calls = 1;
  for (let made = 0, spent = 0; made < limit.calls && spent < limit.us;) {
    const us = await contender.ask('time', calls);
    made += calls;
    spent += us * calls;
    calls = Math.max(3, Math.min(8 * calls, Math.round(TURN_US / us)));
  }
  return calls;
}

/** Takes every contender through the cases briefly, and then through many small calls. */
export async function rehearse(contenders, collective, sizes) {
  for (const [name, contender] of Object.entries(contenders)) {
    for (const bytes of sizes) await warmUp(name, contender, collective, bytes, { calls: 50, us: 200_000 });
    await warmUp(name, contender, collective, sizes[0], REHEARSAL);
  }
}

/** `contenders` are by name, from `enlist`. Gives each one's median microseconds a call. */
export async function race(contenders, collective, bytes, turns) {
  const field = Object.entries(contenders).map(([name, contender]) => ({ name, contender, times: [] }));
  for (const each of field) each.calls = await warmUp(each.name, each.contender, collective, bytes, WARM_UP);
  for (let turn = 0; turn < turns; turn++) {
    for (const { contender, calls, times } of field) times.push(await contender.ask('time', calls));
  }
  for (const { name, contender } of field) await check(name, contender, collective, bytes);
  return Object.fromEntries(field.map(({ name, times }) => [name, median(times)]));
}
