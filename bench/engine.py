"""Queries over Parquet files, where downflow's own engine does everything, beside DuckDB."""

import os
import statistics
from pathlib import Path

from databases import output_of
from loads import HERE
from timing import Bench, timed

TABLES = {
    "customer": """SELECT n AS id, 'Customer ' || n AS name, 'Country ' || n % 25 AS country FROM numbers({rows} // 5)""",
    "product": """SELECT n AS id, 'Brand ' || n % 40 AS brand, md5(n::text) AS title FROM numbers({rows} // 5)""",
    "header": """SELECT n AS id, pick(n, 1, {rows} // 6) AS customer, DATE '2020-01-01' + pick(n, 2, 2400)::int AS day,
        ['open', 'paid', 'void'][pick(n, 3, 3) + 1] AS status FROM numbers({rows} * 3 // 2)""",
    "item": """SELECT n // 4 AS header, n % 4 AS line, pick(n, 4, {rows} // 5) AS product, pick(n, 5, 50) + 1 AS units,
        (pick(n, 6, 900000) * 0.01)::decimal(12, 2) AS price, (pick(n, 7, 11) * 0.01)::decimal(4, 2) AS rebate,
        'Mode ' || pick(n, 8, 7) AS shipping FROM numbers({rows} * 6)""",
}
MACROS = """CREATE MACRO numbers(count) AS TABLE FROM range(count) AS numbers(n);
    CREATE MACRO pick(n, seed, count) AS (hash(n * 16 + seed) % count)::bigint"""

QUERIES = {
    "Sums of decimals": """select shipping, sum(price * units * (1 - rebate)) as net, count(*) as items
        from item group by shipping""",
    "A narrow filter": """select sum(price * rebate) as given from item
        where rebate between 0.05 and 0.07 and units < 24 and header < 300000""",
    "Four tables joined": """select c.country, p.brand, sum(i.price * i.units) as gross
        from item i join product p on p.id = i.product join header h on h.id = i.header
        join customer c on c.id = h.customer where h.day < date '2021-01-01' group by c.country, p.brand""",
    "`exists`": """select status, count(*) as headers from header h
        where exists (select 1 from item i where i.header = h.id and i.units > 48) group by status""",
    "`not exists`": """select country, count(*) as idle from customer c
        where not exists (select 1 from header h where h.customer = c.id and h.status = 'open') group by country""",
    "Many groups": """select header, sum(units) as units from item group by header
        order by units desc, header limit 100""",
    "Distinct counts": "select status, count(distinct customer) as customers from header group by status",
    "A text search": """select p.brand, sum(i.units) as units from item i join product p on p.id = i.product
        where p.title like '%abc%' group by p.brand""",
    "A window": """select count(*) as returning_customers from (select row_number() over
        (partition by customer order by day, id) as visit from header) as visits where visit = 2""",
}


def duckdb(folder: Path, sql: str) -> float:
    """Returns the seconds that DuckDB took, without Python's start."""
    return float(output_of(f"{os.environ['PEERS']}/bin/python", "-B", str(HERE / "with_duckdb.py"), str(folder), sql))


def engine(bench: Bench) -> None:
    inputs = bench.folder / "inputs"
    inputs.mkdir()
    for name, rows in TABLES.items():
        duckdb(inputs, f"{MACROS}; COPY ({rows.format(rows=bench.rows)}) TO '{inputs}/{name}.parquet'")
    files = {"url": f"file:{inputs}", "tables": {name: {"path": f"{name}.parquet"} for name in TABLES}}
    ratios = []
    for case, sql in QUERIES.items():
        target = {"table": 'out."ours.parquet"', "mode": "replace"}
        flow = {"datastore": "files", "steps": {"result": sql}, "targets": [target]}
        project = bench.project({"files": files, "out": f"file:{bench.folder}"}, {"query": flow})
        ours, theirs = [], []
        for _ in range(bench.rounds):
            (bench.folder / "ours.parquet").unlink(missing_ok=True)
            ours.append(timed([*project, "run"]))
            theirs.append(duckdb(inputs, f"COPY ({sql}) TO '{bench.folder}/theirs.parquet'"))
        differing = "(FROM ours EXCEPT ALL FROM theirs) UNION ALL (FROM theirs EXCEPT ALL FROM ours)"
        duckdb(bench.folder, f"SELECT error('the rows differ') FROM ({differing})")
        seconds = statistics.median(seconds for seconds, _ in ours)
        ratios.append(seconds / statistics.median(theirs))
        print(f"| {case} | downflow | {seconds:.2f} s | {max(size for _, size in ours):.0f} MB | |")
        print(f"| | DuckDB | {statistics.median(theirs):.2f} s | | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f} |")
