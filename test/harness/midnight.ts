// Vitest runs this before each file. Budgets and usage reports start afresh at the end of a month, which no test may run across.
import { setTimeout as sleep } from 'node:timers/promises';
import { periodEndMs } from '../../common/money.js';

const longestFileMs = 600_000;
const leftMs = periodEndMs('month', Date.now()) - Date.now();
if (leftMs < longestFileMs) await sleep(leftMs + 100);
