// The exact model: every chunk of every call, with the plans and the pacing of real ranks.
import { getOrInsert } from '@hccl/base';
import { Simulator, type SimulatedClock } from '@hccl/planner';
import type { CallModel } from './execution.js';

export function byChunks(clock: SimulatedClock): CallModel {
  return {
    open({ topology, members, shape, planOf }, onDone) {
      /** Those that some member has begun, and how many have not ended each. */
      const rounds = new Map<number, { simulator: Simulator; left: number }>();

      function createRound(round: number): { simulator: Simulator; left: number } {
        const simulator = new Simulator(topology, shape.call.costs.termsOf(round).network, clock);
        members.forEach((member, position) =>
          simulator.addRank(member, planOf(round, member), (time) =>
            clock.at(Math.max(time, clock.now), () => endRound(round, position)),
          ),
        );
        return { simulator, left: members.length };
      }

      function startRound(round: number, position: number): void {
        const { simulator } = getOrInsert(rounds, round, () => createRound(round));
        simulator.start(members[position], shape.call.costs.termsOf(round).callMs);
      }

      function endRound(round: number, position: number): void {
        if (--rounds.get(round)!.left === 0) rounds.delete(round);
        if (round + 1 < shape.rounds) startRound(round + 1, position);
        else onDone(position);
      }

      let joined = 0;
      return (position) => {
        if (!shape.startsTogether) startRound(0, position);
        else if (++joined === members.length) members.forEach((_, each) => startRound(0, each));
      };
    },
  };
}
