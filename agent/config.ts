import type { z } from 'zod';
import * as is from '../common/config/values.js';
import { checkYaml, readYamlText } from '../common/config/yaml-file.js';
import { YamlSource } from '../common/config/yaml-source.js';

/** OpenSM gives every fabric this one unless told otherwise, so it tells none apart. */
const defaultPrefix = 'fe80:0000:0000:0000';

const gidPrefix = is.scalar(
  "four groups of hex digits such as `fec0:0:0:a`, and not OpenSM's default `fe80:0:0:0`",
  (text) => {
    const groups = text.toLowerCase().replace(/::$/, '').split(':');
    const prefix = groups.map((group) => group.padStart(4, '0')).join(':');
    return groups.length === 4 && groups.every((group) => /^[\da-f]{1,4}$/.test(group)) && prefix !== defaultPrefix
      ? prefix
      : undefined;
  },
);

const fabric = is.mapping({
  name: is.name.refine((name) => name !== 'unknown', 'is kept for ports whose fabric is not known; choose another'),
  hcas: is.entries(is.name, 256),
  gid_prefix: gidPrefix.optional(),
});

const fabrics = is.entries(fabric, 256).superRefine((labels, context) => {
  const taken = new Set<string>();
  for (const [i, { hcas, gid_prefix }] of labels.entries()) {
    const claims = [...hcas, ...(gid_prefix ? [gid_prefix] : [])];
    const twice = claims.find((claim) => taken.has(claim));
    if (twice)
      context.addIssue({ code: 'custom', path: [i], message: `has \`${twice}\`, as a fabric above does; keep one` });
    if (claims.length === 0) context.addIssue({ code: 'custom', path: [i], message: 'needs `hcas` or a `gid_prefix`' });
    for (const claim of claims) taken.add(claim);
  }
});

const schema = is.mapping({
  fabrics,
  gpu_classes: is.named(is.name).default({}),
  discovery: is.section({
    nvidia_smi: is.text.default('nvidia-smi'),
    dmesg: is.text.default('dmesg'),
    sysfs: is.text.default('/sys'),
    timeout: is.duration('10ms', '5m').prefault('20s'),
  }),
});

export type AgentConfig = z.output<typeof schema>;
export type FabricLabel = z.output<typeof fabric>;

export async function loadAgentConfig(file: string | undefined): Promise<AgentConfig> {
  return checkYaml(new YamlSource(file ?? '', file === undefined ? '' : await readYamlText(file)), schema);
}
