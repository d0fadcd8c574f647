targets:
  - {table: dwh.budget, from: plans.budget, key: [country, month]}
