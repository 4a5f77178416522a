// What `hccl check` prints: a table of the logs, each finding in words, and the verdict.
import { groupBy, largest, median, nameSome, plural, printable } from '@hccl/base';
import type { Health } from '@hccl/model';
import { type Finding, OTHER_HOST } from '@hccl/planner/calibration';
import { alignColumns, LEVEL_WORDS } from './output.js';

const MAX_NAMED_HOSTS = 8;

const hostsText = (hosts: string[]): string => nameSome(hosts, MAX_NAMED_HOSTS);

function describeLogs({ logs }: Health): string[] {
  const rows = groupBy(logs, ({ collective, shape }) => `${collective} ${shape}`).map((alike) => {
    const slowdowns = alike.map(({ slowdown }) => slowdown);
    const ratios = [median(slowdowns), largest(slowdowns), largest(alike.map(({ limit }) => limit))];
    return [alike[0].collective, alike[0].shape, String(alike.length), ...ratios.map((ratio) => ratio.toFixed(2))];
  });
  if (rows.length === 0) return [];
  const table = alignColumns([['collective', 'shape', 'tables', 'median', 'worst', 'limit'], ...rows], [0, 1]);
  return ['Measured over expected time, for the largest calls:', ...table.map((line) => `  ${line}`), ''];
}

function describeSymptom({ symptom, slowdown }: Finding): string {
  const slow = `take ${slowdown.toFixed(1)} times as long as they should`;
  return {
    wrongResults: 'Calls give wrong results',
    failure: 'The benchmark fails or hangs',
    bandwidth: `Large calls ${slow}`,
    latency: `Large calls are fine, but smaller ones ${slow}`,
  }[symptom];
}

function describePlace({ place, servers, suspects, between, level }: Finding): string {
  if (place === 'servers') return `The logs point to ${hostsText(servers)}.`;
  if (place === 'everywhere')
    return 'Every such run shows it, so look for what the hosts share, such as a setting, a driver or a switch.';
  if (place === 'unknown') {
    if (suspects.length === 0)
      return `The logs do not name their hosts. Run each ${level === 'intraServer' ? 'host' : 'pair of hosts'}, and give a name for each server, as in LOG@hosts=a+b.`;
    return suspects.length === 1
      ? `Every run includes ${suspects[0]}, so the logs cannot tell a fault there from one of all hosts.`
      : `The logs cannot tell which of ${hostsText(suspects)} is at fault.`;
  }
  if (between.length === 0)
    return 'Its hosts are all fine in other runs, so look at the switches and uplinks that they share.';
  const groups = nameSome(between.map((hosts) => `(${hostsText(hosts)})`));
  return `It shows only between the groups ${groups}, so look at the uplinks of their switches.`;
}

function describeFinding(finding: Finding): string[] {
  const { level, otherLevels, logs, runs } = finding;
  const levels = [level, ...otherLevels].map((each) => LEVEL_WORDS[each]).join(' or ');
  const doubt = otherLevels.length > 0 ? '; the logs cannot tell which' : '';
  const other = runs.some((run) => run.includes(OTHER_HOST)) ? `, with any other host for ${OTHER_HOST}` : '';
  return [
    `${describeSymptom(finding)}, on the links ${levels}${doubt}.`,
    `  ${describePlace(finding)}`,
    `  See ${nameSome(logs)}.`,
    ...(runs.length > 0
      ? [`  To tell, run ${runs.length > 1 ? 'these' : 'this'}${other}, and check again with all the logs:`]
      : []),
    ...runs.map((run) => `    ${run}`),
    '',
  ];
}

const isOfPair = ({ place, servers }: Finding): boolean => place === 'path' && servers.length > 0;

/** A congested network gives dozens of these, so those of one symptom share a paragraph. */
function describePairs(pairs: Finding[]): string[] {
  const typical = { ...pairs[0], slowdown: median(pairs.map(({ slowdown }) => slowdown)) };
  const rows = pairs.map(({ servers, slowdown, logs }) => [
    hostsText(servers),
    slowdown > 1 ? `${slowdown.toFixed(1)}x` : '',
    nameSome(logs, 1),
  ]);
  return [
    `${describeSymptom(typical)}, on the links ${LEVEL_WORDS[typical.level]}.`,
    '  These hosts are fine in other runs, so it is the path between them, or other traffic on it:',
    ...alignColumns(rows, [0, 2]).map((line) => `    ${line}`),
    '',
  ];
}

export function describeHealth(health: Health): string[] {
  const { healthy, findings, logs } = health;
  const verdict = healthy
    ? `The cluster is healthy, as far as ${plural(logs.length, 'table')} can show.`
    : `The cluster is not healthy: ${plural(findings.length, 'finding')}.`;
  const paragraphs = groupBy(findings, (each) => (isOfPair(each) ? `${each.symptom} ${each.level}` : each)).flatMap(
    (some) => (isOfPair(some[0]) ? describePairs(some) : describeFinding(some[0])),
  );
  return [...describeLogs(health), ...paragraphs, verdict].map(printable);
}
