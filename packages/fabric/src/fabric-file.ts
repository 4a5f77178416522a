import { existsSync } from 'node:fs';
import { badSetting, show } from '@hccl/base';
import { anyList, decimal, label, readFields, readJson, Source, whole } from '@hccl/cluster';
import * as z from 'zod/mini';
import { type Fabric, type Level, PRESETS } from './presets.js';

export const MAX_FABRIC_BYTES = 2 ** 20;

const rates = { bandwidthGBps: z.optional(decimal(1e-9, 1e9)), latencyUs: z.optional(decimal(0, 1e9)) };
const notes = { name: z.optional(z.unknown()), description: z.optional(z.unknown()), $schema: z.optional(z.unknown()) };
const level = z.strictObject({ link: z.optional(label), ...rates });
const switched = z.optional(z.extend(level, { wiring: z.optional(z.literal('switch', { error: '"switch"' })) }));
const oneOrTwo = { error: 'a list of one or two ranks' };

const schema = z.strictObject({
  ...notes,
  extends: z.optional(z.enum(Object.keys(PRESETS), { error: `one of ${Object.keys(PRESETS).join(', ')}` })),
  intraServer: z.optional(
    z.extend(level, { wiring: z.optional(z.enum(['mesh', 'switch'], { error: '"mesh" or "switch"' })) }),
  ),
  interServer: switched,
  groupSize: z.optional(whole(1)),
  interGroup: switched,
  interPod: switched,
  hostLink: switched,
  overrides: z.optional(
    anyList(
      z.strictObject({
        ranks: anyList(whole(0)).check(z.minLength(1, oneOrTwo), z.maxLength(2, oneOrTwo)),
        ...rates,
      }),
    ),
  ),
});

const DEFAULT_LINKS = {
  intraServer: 'hccs',
  interServer: 'roce',
  interGroup: 'pcie',
  interPod: 'roce',
  hostLink: 'pcie',
};

function build(source: Source, file: z.infer<typeof schema>, name: string = source.path ?? 'custom'): Fabric {
  const base = file.extends === undefined ? undefined : PRESETS[file.extends];
  const merge = (key: keyof typeof DEFAULT_LINKS): Level | undefined => {
    const [given, inherited] = [file[key], base?.[key]];
    if (!given) return inherited;
    const figure = (name: keyof typeof rates): number => {
      const value = given[name] ?? inherited?.[name];
      if (value === undefined) throw source.refuse(`${key}.${name} is missing`, 'EI0017');
      return value;
    };
    const link = given.link ?? inherited?.link ?? DEFAULT_LINKS[key];
    return { link, bandwidthGBps: figure('bandwidthGBps'), latencyUs: figure('latencyUs') };
  };
  const required = (key: 'intraServer' | 'interServer'): Level => {
    const merged = merge(key);
    if (!merged) throw source.refuse(`${key} is missing; give it, or name a preset in "extends"`, 'EI0017');
    return merged;
  };
  const fabric: Fabric = {
    name,
    paced: base?.paced ?? true,
    intraServer: { ...required('intraServer'), wiring: file.intraServer?.wiring ?? base?.intraServer.wiring ?? 'mesh' },
    interServer: required('interServer'),
    groupSize: file.groupSize ?? base?.groupSize,
    interGroup: merge('interGroup'),
    interPod: merge('interPod'),
    hostLink: merge('hostLink'),
    overrides: file.overrides ?? [],
  };
  if (!fabric.paced && Object.keys(file).some((key) => key !== 'extends' && !(key in notes))) {
    throw source.refuse('extends is "none", which paces nothing, so the figures beside it would have no effect');
  }
  if (!fabric.groupSize !== !fabric.interGroup) throw source.refuse('groupSize and interGroup must be given together');
  fabric.overrides.forEach(({ ranks, bandwidthGBps, latencyUs }, i) => {
    if (ranks[0] === ranks[1]) throw source.refuse(`overrides[${i}].ranks names rank ${ranks[0]} twice`);
    if ((bandwidthGBps ?? latencyUs) === undefined)
      throw source.refuse(`overrides[${i}] needs bandwidthGBps or latencyUs`);
  });
  return fabric;
}

/** A fabric from a preset's name, a file's path, or an object shaped like the file. */
export function loadFabric(input: string | object = 'a2'): Fabric {
  const read = (source: Source, document: unknown): Fabric => build(source, readFields(source, schema, document));
  if (typeof input !== 'string') return read(new Source('fabric'), input);
  const name = input.toLowerCase();
  if (Object.hasOwn(PRESETS, name)) return build(new Source('fabric'), { extends: name }, name);
  if (!existsSync(input)) {
    throw badSetting(
      `the fabric ${show(input)} is no preset (${Object.keys(PRESETS).join(', ')}), and there is no such file`,
    );
  }
  const source = new Source('fabric', input);
  return read(source, readJson(source, input, MAX_FABRIC_BYTES));
}

/** An override for a rank that does not exist is a typo, and ignoring it would give timings of the wrong fabric. */
export function checkFabricFits(fabric: Fabric, size: number): void {
  fabric.overrides.forEach(({ ranks }, i) => {
    const rank = ranks.find((each) => each >= size);
    if (rank === undefined) return;
    throw new Source('fabric', fabric.name).refuse(
      `overrides[${i}].ranks names rank ${rank}, but the last rank is ${size - 1}`,
    );
  });
}
