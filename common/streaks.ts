/** Tells what lasts from what passes, by the number of reviews in a row that have found it. */
export class Streaks<Finding> {
  #streaks = new Map<string, { finding: Finding; reviews: number }>();

  constructor(
    private readonly lastingReviews: number,
    private readonly keyOf: (finding: Finding) => string,
  ) {}

  get lasting(): Finding[] {
    return this.#whose((reviews) => reviews >= this.lastingReviews);
  }

  /** Takes all that a review has found, and returns what has only now lasted. */
  review(findings: readonly Finding[]): Finding[] {
    const earlier = this.#streaks;
    this.#streaks = new Map(
      findings.map((finding) => {
        const key = this.keyOf(finding);
        return [key, { finding, reviews: (earlier.get(key)?.reviews ?? 0) + 1 }];
      }),
    );
    return this.#whose((reviews) => reviews === this.lastingReviews);
  }

  #whose(matches: (reviews: number) => boolean): Finding[] {
    return [...this.#streaks.values()].filter(({ reviews }) => matches(reviews)).map(({ finding }) => finding);
  }
}
