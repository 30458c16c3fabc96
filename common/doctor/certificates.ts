import { statSync } from 'node:fs';
import { unusableFiles } from '../config/host-checks.js';
import { decisiveIn } from '../pki/pem-file.js';
import { type Diagnosis, failure, fine, warning } from './diagnosis.js';

const dayMs = 86_400_000;

/** Under the third of 90 days at which control renews its own, so that those draw no warning. */
const noticeMs = 21 * dayMs;

const renewals = {
  cert: 'issue another, with `llmgw-ctl cert` if it is ours',
  ca: 'make a new authority, and issue all certificates again',
};

/** `setting` names the files in the config. */
export function diagnoseCertificates(setting: string, files: Record<string, string> | undefined): Diagnosis[] {
  if (!files) return [];
  const [unusable] = unusableFiles(setting, files);
  if (unusable) return [failure(setting, unusable.message, 'copy the files to this host, or issue them again')];

  const { cert, ca } = files;
  const found = [
    ...(cert === undefined ? [] : [lifetimeOf(setting, cert, 'cert')]),
    ...(ca === undefined ? [] : [lifetimeOf(setting, ca, 'ca')]),
    ...[files.key, files.ca_key].flatMap((key) =>
      key !== undefined && (statSync(key).mode & 0o004) !== 0
        ? warning(setting, `every user may read ${key}`, `run \`chmod 600 ${key}\``)
        : [],
    ),
  ];
  const problems = found.filter(({ result }) => result !== 'ok');
  return problems.length > 0 ? problems : found.slice(0, 1);
}

function lifetimeOf(setting: string, file: string, role: keyof typeof renewals): Diagnosis {
  const [first, fix] = [decisiveIn(file, role), renewals[role]];
  if (!first) return failure(setting, `${file} holds no certificate`, 'name a PEM file');

  const [fromMs, toMs, nowMs] = [Date.parse(first.validFrom), Date.parse(first.validTo), Date.now()];
  const lastDay = new Date(toMs).toISOString().slice(0, 10);
  if (nowMs < fromMs)
    return failure(setting, `${file} is not valid yet`, "set this host's clock, or that of the host that issued it");
  if (nowMs > toMs) return failure(setting, `${file} expired on ${lastDay}`, fix);
  if (toMs - nowMs < noticeMs) return warning(setting, `${file} expires on ${lastDay}`, fix);
  return fine(setting, `${file} is valid until ${lastDay}`);
}
