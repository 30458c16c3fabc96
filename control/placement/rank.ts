/** Costs, from the one that matters most. Lower is better. */
export type Rank = readonly number[];

export function compareRanks(a: Rank, b: Rank): number {
  const at = a.findIndex((cost, i) => cost !== b[i]);
  return at < 0 ? 0 : (a[at] ?? 0) - (b[at] ?? 0);
}

/** The first of equals. */
export function best<Choice extends { readonly rank: Rank }>(choices: readonly Choice[]): Choice | undefined {
  return choices.reduce<Choice | undefined>(
    (leader, next) => (leader && compareRanks(leader.rank, next.rank) <= 0 ? leader : next),
    undefined,
  );
}
