// Reads a fabric from a preset's name, a file or an object.
import { existsSync } from 'node:fs';
import * as v from 'valibot';
import { badSetting, MIB, show } from '@hccl/base';
import {
  anyList,
  closedObject,
  decimal,
  label,
  readFields,
  readJson,
  type Settings,
  Source,
  whole,
} from '@hccl/cluster';
import { type Fabric, type Level, PRESETS } from './presets.js';

const MAX_FABRIC_BYTES = MIB;
const PRESET_NAMES = Object.keys(PRESETS);
const ONE_OR_TWO = 'a list of one or two ranks';

const rates = { bandwidthGBps: v.optional(decimal(1e-9, 1e9)), latencyUs: v.optional(decimal(0, 1e9)) };
const notes = { name: v.optional(v.unknown()), description: v.optional(v.unknown()), $schema: v.optional(v.unknown()) };
const level = { link: v.optional(label), ...rates };
const switched = v.optional(closedObject({ ...level, wiring: v.optional(v.literal('switch', '"switch"')) }));
const override = closedObject({
  ranks: v.pipe(anyList(whole(0)), v.minLength(1, ONE_OR_TWO), v.maxLength(2, ONE_OR_TWO)),
  ...rates,
});

const schema = closedObject({
  ...notes,
  extends: v.optional(v.picklist(PRESET_NAMES, `one of ${PRESET_NAMES.join(', ')}`)),
  intraServer: v.optional(
    closedObject({ ...level, wiring: v.optional(v.picklist(['mesh', 'switch'], '"mesh" or "switch"')) }),
  ),
  interServer: switched,
  groupSize: v.optional(whole(1)),
  interGroup: switched,
  interPod: switched,
  hostLink: switched,
  overrides: v.optional(anyList(override)),
});

const DEFAULT_LINKS = {
  intraServer: 'hccs',
  interServer: 'roce',
  interGroup: 'pcie',
  interPod: 'roce',
  hostLink: 'pcie',
};

function build(source: Source, file: v.InferOutput<typeof schema>, name: string = source.path ?? 'custom'): Fabric {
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
    throw badSetting(`the fabric ${show(input)} is no preset (${PRESET_NAMES.join(', ')}), and there is no such file`);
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

/** The fabric that the settings name, for a job of `size` ranks. */
export function fabricFor(given: Settings['fabric'], size: number): Fabric {
  const fabric = loadFabric(given);
  checkFabricFits(fabric, size);
  return fabric;
}
