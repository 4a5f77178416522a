// Parses a command line with yargs, and checks each value as the command reads it.
import type { Options } from 'yargs';
import parser from 'yargs-parser';
import { badArgument, didYouMean, show } from '@hccl/base';

export type FlagTable = Record<string, Options>;

/** Values stay text until a reader below checks them, so that every message can quote what was typed. */
export const text = (describe: string, alias?: string | string[]): Options => ({
  type: 'string',
  describe,
  alias,
});
export const toggle = (describe: string): Options => ({ type: 'boolean', describe });

export const JSON_FLAG: FlagTable = { json: toggle('print one JSON document') };

const UNITS: Record<string, number> = { '': 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30, t: 2 ** 40 };

const MAX_SIZE_BYTES = 16 * UNITS.t;

export class Flags {
  /** The arguments that are not flags. */
  readonly words: string[];

  constructor(private readonly values: Record<string, unknown>) {
    this.words = (values._ as unknown[]).map(String);
  }

  /** Those that were given. */
  get names(): string[] {
    return Object.keys(this.values).filter((name) => name !== '_');
  }

  has(name: string): boolean {
    return this.values[name] !== undefined && this.values[name] !== false;
  }

  /** Every value of a flag that may be repeated. */
  all(name: string): string[] {
    return [this.values[name] ?? []].flat().map(String);
  }

  /** The same, where each value may also be a list with commas. */
  list(name: string): string[] {
    return this.all(name).flatMap((value) => value.split(',').map((item) => item.trim()));
  }

  text(name: string): string | undefined {
    const value = this.values[name];
    if (Array.isArray(value)) throw badArgument(`--${name} is given twice`);
    if (value === '') throw badArgument(`--${name} is empty`);
    return value as string | undefined;
  }

  number(name: string, expected: string, accept: (value: number) => boolean): number | undefined {
    const given = this.text(name);
    if (given === undefined) return undefined;
    if (/^\d+(\.\d+)?(e-?\d+)?$/i.test(given) && Number.isFinite(Number(given)) && accept(Number(given)))
      return Number(given);
    throw badArgument(`--${name} is ${show(given)}, but must be ${expected}`);
  }

  whole(name: string, min: number, max: number = 1e9): number | undefined {
    return this.number(
      name,
      `a whole number from ${min} to ${max}`,
      (value) => Number.isInteger(value) && value >= min && value <= max,
    );
  }

  choice<T extends string>(name: string, choices: readonly T[], aliases: Record<string, T> = {}): T | undefined {
    const given = this.text(name)?.toLowerCase();
    if (given === undefined || choices.includes(given as T)) return given as T | undefined;
    if (Object.hasOwn(aliases, given)) return aliases[given];
    throw badArgument(
      `--${name} is ${show(given)}, but must be one of ${choices.join(', ')}${didYouMean(given, choices)}`,
    );
  }

  /** K, M, G and T are powers of 1024. */
  bytes(name: string): number | undefined {
    const given = this.text(name);
    if (given === undefined) return undefined;
    const [, digits, unit] = /^(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?$/i.exec(given) ?? [];
    const bytes = Math.round(Number(digits) * UNITS[unit?.toLowerCase()]);
    if (bytes <= MAX_SIZE_BYTES) return bytes;
    throw badArgument(`--${name} is ${show(given)}, but must be a size such as 4096, 64K or 16M, up to 16T`);
  }

  /** Refuses words beyond the first `count`. */
  expectWords(count: number): void {
    if (this.words.length > count) throw badArgument(`${show(this.words[count])} was not expected; see --help`);
  }
}

/** The rest of yargs takes as long to load as all else that `hccl run` needs, so only help loads it. */
async function printHelp(usage: string, table: FlagTable): Promise<never> {
  const { default: yargs } = await import('yargs');
  console.log(
    await yargs().usage(`Usage: hccl ${usage}`).options(table).version(false).detectLocale(false).wrap(110).getHelp(),
  );
  process.exit(0);
}

const asTyped = (name: string): string => `${name.length > 1 ? '--' : '-'}${name}`;

const describeUnknown = (name: string, known: string[]): string =>
  `${show(asTyped(name))} is not an option${didYouMean(name, known.map(asTyped))}`;

/** With `passesOn`, everything from the first word that is no flag belongs to a script. */
export async function parseFlags(
  args: string[],
  usage: string,
  table: FlagTable,
  passesOn: boolean = false,
): Promise<Flags> {
  const names = (type: string): string[] => Object.keys(table).filter((name) => table[name].type === type);
  const alias = Object.fromEntries(
    Object.entries({ ...table, help: { alias: 'h' } }).map(([name, flag]) => [name, [flag.alias ?? []].flat()]),
  );
  const { argv, error } = parser.detailed(args, {
    alias,
    string: names('string'),
    boolean: [...names('boolean'), 'help'],
    narg: Object.fromEntries(names('string').map((name) => [name, 1])),
    configuration: {
      'halt-at-non-option': passesOn,
      'parse-positional-numbers': false,
      'parse-numbers': false,
      'camel-case-expansion': false,
      'boolean-negation': false,
      'dot-notation': false,
      'strip-aliased': true,
    },
  });
  if (argv.help) await printHelp(usage, table);
  const unknown = Object.keys(argv).find((name) => name !== '_' && !Object.hasOwn(alias, name));
  const problem = unknown === undefined ? error?.message : describeUnknown(unknown, Object.entries(alias).flat(2));
  if (problem) throw badArgument(`${problem}; see hccl ${usage.split(' ')[0]} --help`);
  return new Flags(argv);
}
