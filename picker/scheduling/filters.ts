import type { Candidate } from './candidate.js';

/** Says which of the candidates stay in the running. If it keeps none, all stay. */
type Filter = (candidates: readonly Candidate[]) => (candidate: Candidate) => boolean;

/** Matches that differ by less than this share of the prompt are alike. */
const alike = 0.05;

/** Leaving a warm replica also costs the fleet the prefill, and the cache a second copy. So waiting counts for less. */
const patience = 8;

function isAmongWarmest(candidates: readonly Candidate[]): (candidate: Candidate) => boolean {
  const longest = Math.max(...candidates.map(({ matchedTokens }) => matchedTokens));
  return ({ matchedTokens, promptTokens }) => matchedTokens >= longest - alike * promptTokens;
}

/** A session stays at home, unless its conversation is known to be cached elsewhere. */
const session: Filter = (candidates) => {
  const isWarm = isAmongWarmest(candidates);
  return (candidate) => candidate.isSessionHome && isWarm(candidate);
};

/** Stay on a warm replica, until the prefills ahead of the request there outweigh the one that it saves. */
const warm: Filter = (candidates) => {
  const isWarm = isAmongWarmest(candidates);
  const shortest = Math.min(...candidates.map(({ prefillTokens }) => prefillTokens));
  return (candidate) =>
    candidate.matchedTokens > 0 &&
    isWarm(candidate) &&
    candidate.prefillTokens - shortest <= patience * candidate.matchedTokens;
};

export const filters = { session, warm };
