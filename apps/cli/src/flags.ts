// Parses a command line with yargs.
import parser from 'yargs-parser';
import { badArgument, didYouMean, show } from '@hccl/base';
import { Flags, type FlagTable, toggle } from '@hccl/model';

export const JSON_FLAG: FlagTable = { json: toggle('print one JSON document') };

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
