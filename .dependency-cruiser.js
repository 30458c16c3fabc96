const forbid = (name, from, to) => ({ name, severity: 'error', from, to });
const mayImportOnly = (folder, others) =>
  forbid(
    `${folder}-imports`,
    { path: `^${folder}/` },
    {
      path: '^(agent|common|control|deploy|envoy|picker|proto|test)/',
      pathNot: `^(${[folder, ...others].join('|')})/`,
    },
  );

const planning =
  '^control/(placement/|reconcile/(?!reconciler)|(fleet/(node|replica)|capacity/(autoscaler|cheapest-mix|level|ramp|replica-capacity))\\.ts$)';

const browser = '^control/portal/ui/';

export default {
  forbidden: [
    mayImportOnly('deploy', ['envoy', 'common', 'proto']),
    mayImportOnly('envoy', ['common', 'proto']),
    mayImportOnly('picker', ['common', 'proto']),
    mayImportOnly('control', ['common', 'proto']),
    mayImportOnly('agent', ['common', 'proto']),
    mayImportOnly('common', ['proto']),
    forbid(
      'decisions-do-no-io',
      { path: '^picker/(admission|scheduling)/' },
      {
        pathNot:
          '^(picker/(admission|scheduling)/|common/(clock|default-band|random|fleet/roles|kv/prefix-keys)\\.ts$)',
        dependencyTypesNot: ['type-only'],
      },
    ),
    forbid(
      'planning-does-no-io',
      { path: planning },
      {
        pathNot: [
          planning,
          '^common/(address|first-few|group-by|sum|fleet/(names|ports|roles|shard-state|sharing|throttles)|engines/traits)\\.ts$',
          '^(proto/gen|node_modules/@bufbuild)/',
        ],
        dependencyTypesNot: ['type-only'],
      },
    ),
    forbid(
      'only-the-store-knows-sql',
      { pathNot: '^control/store/' },
      { path: '^node_modules/(kysely|pg|@electric-sql)/' },
    ),
    forbid(
      'one-file-knows-redis',
      { pathNot: '^picker/access/counters/redis\\.ts$' },
      { path: '^node_modules/ioredis/' },
    ),
    forbid(
      'the-browser-gets-no-server-code',
      { path: browser },
      {
        pathNot: [
          browser,
          '^common/(errors|fleet/throttles|group-by|portal-paths|staff-roles|sum)\\.ts$',
          '^node_modules/preact/',
        ],
        dependencyTypesNot: ['type-only'],
      },
    ),
    forbid('the-server-gets-no-browser-code', { pathNot: browser }, { path: browser }),
    forbid('no-cycles', {}, { circular: true }),
    forbid('no-unresolved', {}, { couldNotResolve: true }),
    // The portal's library is bundled into it.
    forbid('no-dev-dependencies', { pathNot: browser }, { dependencyTypes: ['npm-dev'] }),
  ],
  options: {
    doNotFollow: { path: '^(node_modules|proto/gen)/' },
    exclude: { path: '\\.test\\.ts$' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
