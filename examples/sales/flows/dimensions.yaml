steps:
  customers: select kunnr, name1 as name, land1 as country, ort01 as city, $run_id as run from dwh.raw_kna1
  materials: |
    select m.matnr, alpha_out(m.matnr) as material, t.maktx as name, m.matkl as material_group
    from dwh.raw_mara m left join dwh.raw_makt t on t.matnr = m.matnr and t.spras = 'E'
targets:
  - table: dwh.dim_customer
    from: customers
    key: [kunnr]
    mode: history
    surrogate_key: customer_sk
    overwrite: [name]
    unknown_member: {customer_sk: -1, kunnr: "?", name: (unknown), country: "?"}
  - table: dwh.dim_material
    from: materials
    key: [matnr]
    mode: history
    surrogate_key: material_sk
    validity: {from: eff_from, to: eff_to, open_end: 9000-12-31, current: cur, flags: [Y, N]}
    unknown_member: {material_sk: -1, matnr: "?", name: (unknown)}
