/** `wanted` is the config's `default_band`. */
export function defaultBandOf<Band extends { readonly name: string; readonly priority: number }>(
  bands: readonly Band[],
  wanted = 'silver',
): Band {
  return (
    bands.find(({ name }) => name === wanted) ?? bands.reduce((low, one) => (one.priority < low.priority ? one : low))
  );
}
