// BBR holds back the segments of a long write, and sends each from a timer. Writes of at most two segments mostly escape
// that, which saves a twentieth of a large call on loopback once ranks outnumber cores. Without such timers, the extra
// system calls lose as much.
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
