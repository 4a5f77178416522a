// A fabric with every cost, on which all traffic between servers passes a shared NIC and an uplink.
export const CROWDED = {
  extends: 'a2',
  callUs: 10,
  interServer: { nicsPerServer: 1, peerUs: 2, rampBytes: 1024 },
  leaf: { servers: 1, oversubscription: 2 },
};
