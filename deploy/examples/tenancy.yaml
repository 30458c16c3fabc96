# For `llmgw-ctl apply -f`. docs/tenancy.md lists the settings; each may stand at any level.
orgs:
  - name: acme
    budget: 5_000_000_000
    period: month
    teams:
      - name: search
        tpm: 2_000_000
        projects:
          - name: assistant
            band: platinum
            keys:
              - { name: web, rpm: 600 }
          - name: evals
            band: bronze
            concurrency: 500
            keys:
              - { name: nightly, budget: 50_000_000, period: day }
      - name: legal
        isolate_cache: true
