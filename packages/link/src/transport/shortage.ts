// Failures of sockets that are this process's own, and never its peer's.
import { systemCode } from '@hccl/base';

const SHORTAGES: Record<string, string> = {
  EMFILE: 'it has run out of file descriptors (EMFILE); raise ulimit -n',
  ENFILE: 'its machine has run out of file descriptors (ENFILE); raise fs.file-max, and see ulimit -n',
  ENOBUFS: 'its machine has run out of socket buffers (ENOBUFS)',
  ENOMEM: 'its machine has run out of memory (ENOMEM)',
  EADDRNOTAVAIL: 'its machine has no free port or address to connect from (EADDRNOTAVAIL)',
};

/** What has run out, if that is the error's cause. */
export const shortageIn = (error: unknown): string | undefined => SHORTAGES[systemCode(error) ?? ''];
