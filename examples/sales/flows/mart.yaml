steps:
  amounts: |
    select c.country, cast(date_trunc('month', f.day) as date) as month, f.net_eur as actual, 0 as planned
    from dwh.fact_sales f join dwh.dim_customer c on c.customer_sk = f.customer_sk
    union all
    select country, month, 0, amount from dwh.budget
  by_month: select country, month, sum(actual) as actual, sum(planned) as planned from amounts group by country, month
  materials: select material_sk, material, name from dwh.dim_material where cur = 'Y'
targets:
  - {table: dwh.mart_sales, from: by_month}
  - {table: dwh.current_materials, from: materials, mode: view}
