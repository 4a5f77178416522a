// Loads users' algorithms from their modules.
import { badArgument, HcclError, importModule, messageWithFrames } from '@hccl/base';
import { type Algorithm, Catalog, defineAlgorithm } from '@hccl/schedule';

async function loadPlugin(url: string): Promise<Algorithm> {
  try {
    const { default: algorithm } = await importModule(url);
    if (typeof algorithm !== 'object') throw badArgument('its default export is not an algorithm from defineAlgorithm');
    return defineAlgorithm(algorithm as Algorithm);
  } catch (error) {
    throw new HcclError(
      'HCCL_E_PARA',
      `plug-in ${decodeURI(url.replace('file://', ''))}: ${error instanceof HcclError ? error.message : messageWithFrames(error)}`,
    );
  }
}

export const loadCatalog = async (urls: readonly string[]): Promise<Catalog> =>
  new Catalog(await Promise.all([...new Set(urls)].map(loadPlugin)));
