// Builds a hierarchical algorithm from one for the inside of each group and one for between the groups.
import { groupBy } from '@hccl/base';
import type { Tier, Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { ofEach, several, type Slices } from './slices.js';
import type { Pairs, Parts, Team } from './team.js';
import { Tiers } from './tiers.js';

/** Everything that travels on the lanes of one position of this rank's group. */
function laneLoad(tiers: Tiers, part: Parts): Parts {
  const ofLane = (lane: number): Slices => several(tiers.groups.length, (group) => tiers.partAt(part, group, lane));
  return (position) => ofEach(tiers.lanesOf(position), ofLane);
}

const ofGroups =
  (tiers: Tiers, part: Parts): Parts =>
  (group) =>
    ofEach(tiers.group(group), part);

const atHome =
  (tiers: Tiers, part: Parts): Parts =>
  (position) =>
    part(tiers.member(tiers.home, position));

/** Inside first, so that each part crosses between groups only once. */
export function laneReduceScatter(tiers: Tiers, inner: Algorithm, outer: Algorithm, part: Parts): void {
  tiers.inside((local) => inner.reduceScatter!(local, laneLoad(tiers, part)));
  tiers.alongOwnLanes((across, lane) => outer.reduceScatter!(across, (group) => tiers.partAt(part, group, lane)));
}

export function laneAllGather(tiers: Tiers, inner: Algorithm, outer: Algorithm, part: Parts): void {
  tiers.alongOwnLanes((across, lane) => outer.allGather!(across, (group) => tiers.partAt(part, group, lane)));
  tiers.inside((local) => inner.allGather!(local, laneLoad(tiers, part)));
}

/** HCCL's order: between servers first, with every lane carrying whole servers' parts. It needs equal servers. */
function reduceScatter(tiers: Tiers, inner: Algorithm, outer: Algorithm, part: Parts): void {
  if (!tiers.even) return laneReduceScatter(tiers, inner, outer, part);
  tiers.alongOwnLanes((across) => outer.reduceScatter!(across, ofGroups(tiers, part)));
  tiers.inside((local) => inner.reduceScatter!(local, atHome(tiers, part)));
}

function allGather(tiers: Tiers, inner: Algorithm, outer: Algorithm, part: Parts): void {
  if (!tiers.even) return laneAllGather(tiers, inner, outer, part);
  tiers.inside((local) => inner.allGather!(local, atHome(tiers, part)));
  tiers.alongOwnLanes((across) => outer.allGather!(across, ofGroups(tiers, part)));
}

function slicedAllReduce(tiers: Tiers, inner: Algorithm, outer: Algorithm, data: Slices): void {
  tiers.inside((local) => inner.reduceScatter!(local, local.split(data)));
  tiers.byPieces(data, (size) => tiers.team.split(data, size), outer.allReduce!);
  tiers.inside((local) => inner.allGather!(local, local.split(data)));
}

/** For an inner algorithm that cannot slice: each lane that reaches every group reduces the whole vector. */
function wholeAllReduce(tiers: Tiers, inner: Algorithm, outer: Algorithm, data: Slices): void {
  const fullLanes = Math.min(...tiers.groups.map((group) => group.length));
  const [position] = tiers.ownLanes();
  tiers.inside((local) => inner.allReduce!(local, data));
  if (position < fullLanes) tiers.along(position, (across) => outer.allReduce!(across, data));
  if (tiers.even) return;
  tiers.inside((local) => {
    local.step();
    if (position >= fullLanes) local.recv(position % fullLanes, data);
    else for (let extra = position + fullLanes; extra < local.size; extra += fullLanes) local.send(extra, data);
  });
}

function leaderAllReduce(tiers: Tiers, inner: Algorithm, outer: Algorithm, data: Slices): void {
  tiers.inside((local) => inner.reduce!(local, data, 0));
  tiers.along(0, (across) => outer.allReduce!(across, data));
  tiers.inside((local) => inner.broadcast!(local, data, 0));
}

function slicedBroadcast(tiers: Tiers, inner: Algorithm, outer: Algorithm, data: Slices, root: number): void {
  const source = tiers.groupOf(root);
  const scatter = (): void =>
    tiers.inside((local) => inner.scatter!(local, local.split(data), tiers.positionOf(root) % local.size));
  if (tiers.home === source) scatter();
  else tiers.team.idly(scatter);
  tiers.byPieces(
    data,
    (size) => tiers.team.split(data, size),
    (owners, piece) => outer.broadcast!(owners, piece, source),
  );
  tiers.inside((local) => inner.allGather!(local, local.split(data)));
}

function slicedReduce(tiers: Tiers, inner: Algorithm, outer: Algorithm, data: Slices, root: number): void {
  const target = tiers.groupOf(root);
  tiers.inside((local) => inner.reduceScatter!(local, local.split(data)));
  tiers.byPieces(
    data,
    (size) => tiers.team.split(data, size),
    (owners, piece) => outer.reduce!(owners, piece, target),
  );
  if (tiers.home === target) tiers.inside((local) => inner.gather!(local, local.split(data), tiers.positionOf(root)));
}

/** Data moves along the root's lane and inside each group: outwards from the root, or inwards to it. */
function onRootLane(
  tiers: Tiers,
  root: number,
  way: 'outwards' | 'inwards',
  between: (across: Team, root: number) => void,
  within: (local: Team, root: number) => void,
): void {
  const lane = tiers.positionOf(root);
  if (way === 'inwards') tiers.inside((local) => within(local, lane % local.size));
  const cross = (on: number): void => tiers.along(on, (across) => between(across, tiers.groupOf(root)));
  if (tiers.ownLanes().includes(lane)) cross(lane);
  else tiers.team.idly(() => cross(tiers.ownLanes()[0]));
  if (way === 'outwards') tiers.inside((local) => within(local, lane % local.size));
}

function allToAll(tiers: Tiers, inner: Algorithm, outer: Algorithm, block: Pairs): void {
  const viaLanes: Pairs = (from, via) => laneLoad(tiers, (to) => block(tiers.member(tiers.home, from), to))(via);
  tiers.inside((local) => inner.allToAll!(local, viaLanes));
  tiers.alongOwnLanes((across, lane) => outer.allToAll!(across, (from, to) => tiers.blocksAt(block, from, to, lane)));
}

/** `tierOf` says what the groups are. With `byLanes`, each part crosses between them only once, whatever HCCL's order. */
export function compose(
  inner: Algorithm,
  outer: Algorithm,
  tierOf: (seats: Topology) => Tier,
  byLanes: boolean,
): Algorithm {
  type Stages<T> = (tiers: Tiers, inner: Algorithm, outer: Algorithm, data: T, root: number) => void;
  const staged = <T>(
    possible: unknown,
    stages: Stages<T>,
  ): ((team: Team, data: T, root?: number) => void) | undefined =>
    possible
      ? (team, data, root = 0) => stages(new Tiers(team, tierOf(team.seats)), inner, outer, data, root)
      : undefined;
  const whole = (pattern: 'broadcast' | 'reduce', way: 'outwards' | 'inwards'): Algorithm['broadcast'] =>
    staged<Slices>(inner[pattern] && outer[pattern], (tiers, _inner, _outer, data, root) =>
      onRootLane(
        tiers,
        root,
        way,
        (across, at) => outer[pattern]!(across, data, at),
        (local, at) => inner[pattern]!(local, data, at),
      ),
    );
  const parted = (pattern: 'scatter' | 'gather', way: 'outwards' | 'inwards'): Algorithm['scatter'] =>
    staged<Parts>(inner[pattern] && outer[pattern], (tiers, _inner, _outer, part, root) =>
      onRootLane(
        tiers,
        root,
        way,
        (across, at) => outer[pattern]!(across, ofGroups(tiers, part), at),
        (local, at) => inner[pattern]!(local, atHome(tiers, part), at),
      ),
    );
  return {
    name: `${inner.name}+${outer.name}`,
    fits(_, seats) {
      const tier = tierOf(seats);
      const groups = groupBy(seats, (seat) => seat[tier]);
      const fitsOn = (algorithm: Algorithm, team: typeof seats): boolean =>
        team.length === 1 || (algorithm.fits?.(team.length, team) ?? true);
      return (
        groups.every((group) => fitsOn(inner, group)) &&
        fitsOn(
          outer,
          groups.map(([first]) => first),
        )
      );
    },
    reduceScatter: staged(inner.reduceScatter && outer.reduceScatter, byLanes ? laneReduceScatter : reduceScatter),
    allGather: staged(inner.allGather && outer.allGather, byLanes ? laneAllGather : allGather),
    allReduce:
      outer.allReduce &&
      (staged(inner.reduceScatter && inner.allGather, slicedAllReduce) ??
        staged(inner.allReduce, wholeAllReduce) ??
        staged(inner.reduce && inner.broadcast, leaderAllReduce)),
    broadcast:
      staged(inner.scatter && inner.allGather && outer.broadcast, slicedBroadcast) ?? whole('broadcast', 'outwards'),
    reduce: staged(inner.reduceScatter && inner.gather && outer.reduce, slicedReduce) ?? whole('reduce', 'inwards'),
    scatter: parted('scatter', 'outwards'),
    gather: parted('gather', 'inwards'),
    allToAll: staged(inner.allToAll && outer.allToAll, allToAll),
  };
}
