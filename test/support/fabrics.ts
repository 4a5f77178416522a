// A fabric with every cost, on which all traffic between servers passes a shared NIC and an uplink.
export const CROWDED = {
  extends: 'a2',
  callUs: 10,
  interServer: {
    nicsPerServer: 1,
    peerUs: 2,
    rampBytes: 1024,
    stepUsBySize: { 64: 0, 65_536: 8 },
    reduceSlowdown: 0.3,
    peerSlowdown: 0.1,
  },
  leaf: { servers: 1, oversubscription: 2 },
};
