// BBR holds back the segments of a long write, and sends each from a timer. On loopback those timers cost a tenth of a
// large call once ranks outnumber cores. Writes of at most two segments mostly escape them, but under any other
// congestion control the extra system calls are a loss.
import { readFileSync } from 'node:fs';

/** A little under two segments of loopback, in IPv4 and IPv6 alike. */
const TWO_SEGMENTS = 127 * 1024;

/** The most that one write should hand to a loopback socket, on a machine whose cores are all busy. */
export function crowdedWriteBytes(): number {
  try {
    return readFileSync('/proc/sys/net/ipv4/tcp_congestion_control', 'utf8').startsWith('bbr')
      ? TWO_SEGMENTS
      : Infinity;
  } catch {
    return Infinity;
  }
}
