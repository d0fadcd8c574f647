steps:
  items: {file: items.sql}
  rates: |
    select fcurr, sap_date(cast(99999999 - gdatu as text)) as since, ukurs
    from dwh.raw_tcurr where kurst = 'M' and tcurr = 'EUR'
  with_customer:
    from: items
    lookup:
      table: dwh.dim_customer
      match: lookup.kunnr = input.kunnr and lookup.valid_from <= input.day
      order_by: valid_from desc
      columns: {customer_sk: {default: -1}}
  with_material:
    from: with_customer
    lookup:
      table: dwh.dim_material
      match: lookup.matnr = input.matnr and lookup.cur = 'Y'
      columns: {material_sk: {default: -1}}
  with_rate:
    from: with_material
    lookup:
      table: rates
      match: lookup.fcurr = input.waerk and lookup.since <= input.day
      order_by: since desc
      columns: [ukurs]
  sales: |
    select vbeln, posnr, day, customer_sk, material_sk, kwmeng as quantity,
      cast(netwr * case waerk when 'EUR' then 1 else ukurs end as numeric(15, 2)) as net_eur, $run_id as run
    from with_rate
targets:
  - table: dwh.fact_sales
    key: [vbeln, posnr]
    scope: extract(year from day) = $year
    indexes: [[day], [customer_sk]]
