datastores:
  erp:
    url: file:data/erp
    tables: {kna1: kna1.csv, mara: mara.csv, makt: makt.csv, vbak: vbak.csv, vbap: vbap.csv, tcurr: tcurr.csv}
  plans:
    url: file:data/plans
    tables:
      budget: {path: budget.csv, delimiter: ";", decimal: ",", date_format: "%d.%m.%Y"}
  dwh: ${DWH_URL:-sqlite:warehouse.db}
variables:
  client: 100
  year: 2026
defaults:
  audit: [run]
time_zone: Europe/Berlin
