// A time that depends on a size. Between the sizes that are given it is straight on a logarithmic scale of sizes, and
// beyond them it is flat.
import type { TimesBySize } from './fabric-schema.js';

export type SizeCurve = (bytes: number) => number;

export function curveOf(times: TimesBySize = {}): SizeCurve {
  const points = Object.entries(times)
    .map(([bytes, us]) => ({ bytes: Number(bytes), us }))
    .sort((a, b) => a.bytes - b.bytes);
  if (points.length === 0) return () => 0;
  return (bytes) => {
    const next = points.findIndex((point) => point.bytes >= bytes);
    if (next <= 0) return points.at(next)!.us;
    const [below, above] = [points[next - 1], points[next]];
    return below.us + ((above.us - below.us) * Math.log(bytes / below.bytes)) / Math.log(above.bytes / below.bytes);
  };
}
