targets:
  - table: dwh.raw_*
    from: erp.*
    sql: select * except (mandt) from source where mandt = $client
