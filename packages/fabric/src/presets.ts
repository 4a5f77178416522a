// What a fabric is, and the ones that have names.

export interface Rates {
  /** 10⁹ bytes a second, each way. */
  bandwidthGBps: number;
  latencyUs: number;
}

export interface Level extends Rates {
  /** The kind of link, such as `hccs`, `roce` or `pcie`. */
  link: string;
}

/** A degraded pair or, with one rank, all of its ports. */
export interface Override {
  ranks: number[];
  bandwidthGBps?: number;
  latencyUs?: number;
}

export interface Fabric {
  /** The preset's name or the file's path. */
  name: string;
  /** False for `none`, whose figures only serve estimates. */
  paced: boolean;
  intraServer: Level & { wiring: 'mesh' | 'switch' };
  interServer: Level;
  groupSize?: number;
  interGroup?: Level;
  interPod?: Level;
  hostLink?: Level;
  overrides: Override[];
}

const level = (link: string, bandwidthGBps: number, latencyUs: number): Level => ({ link, bandwidthGBps, latencyUs });

// The sources of these figures are in docs/fabrics.md.
export const PRESETS: Readonly<Record<string, Omit<Fabric, 'name' | 'overrides'>>> = {
  a2: {
    paced: true,
    intraServer: { ...level('hccs', 18.3, 5), wiring: 'mesh' },
    interServer: level('roce', 20, 60),
    hostLink: level('pcie', 27.2, 10),
  },
  '910a': {
    paced: true,
    intraServer: { ...level('hccs', 10, 5), wiring: 'mesh' },
    groupSize: 4,
    interGroup: level('pcie', 27.2, 10),
    interServer: level('roce', 10, 60),
    hostLink: level('pcie', 27.2, 10),
  },
  a3: {
    paced: true,
    intraServer: { ...level('hccs', 196, 5), wiring: 'switch' },
    interServer: level('hccs', 196, 10),
    interPod: level('roce', 20, 60),
    hostLink: level('pcie', 54.4, 10),
  },
  none: {
    paced: false,
    intraServer: { ...level('hccs', 4, 5), wiring: 'switch' },
    interServer: level('roce', 4, 5),
  },
};
