// A replacement is stranded if the job ends before it has rejoined. It would wait for the whole connect timeout.
import type { LocalJob } from './local-job.js';
import type { RankProcess } from './rank-process.js';

const CHECK_MS = 250;
/** The report that a replacement has joined may be on its way for this many checks. */
const CHECKS_TO_BE_SURE = 6;

function strandedIn({ processes }: LocalJob): RankProcess[] {
  const running = processes.filter(({ exit }) => !exit);
  const areAllWaiting = running.every(({ rejoin, report }) => rejoin && report.phase === 'joining');
  const canFormAfresh = processes.every(({ exit, rejoin }) => !exit && rejoin === 'auto');
  return areAllWaiting && !canFormAfresh ? running : [];
}

/** For a job that is all on this machine. Gives a function that ends the watch. */
export function watchForStranded(job: LocalJob, onStranded: (stranded: RankProcess[]) => void): () => void {
  let checks = 0;
  const timer = setInterval(() => {
    const stranded = strandedIn(job);
    checks = stranded.length > 0 ? checks + 1 : 0;
    if (checks === CHECKS_TO_BE_SURE) onStranded(stranded);
  }, CHECK_MS);
  return () => clearInterval(timer);
}
