/** A uniform draw from [0, 1), like `Math.random`. */
export type Random = () => number;

/** A repeatable generator (a Weyl sequence through MurmurHash3's finaliser), for simulations and tests. */
export function seededRandom(seed: number): Random {
  let state = seed | 0;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}
