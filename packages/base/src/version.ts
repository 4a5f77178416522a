// The package's version. What ranks say to each other has a version of its own, `WIRE_VERSION`.
import manifest from '../../../package.json' with { type: 'json' };

export const VERSION: string = manifest.version;
