-- to text
select id, cast(n as text), cast(big as text), 'p' || price, cast(day as text), cast(seen as text), cast(n > 0 as text),
  '[' || code || ']', cast(name as varchar(2)), cast(cast(name as char(2)) as text), cast(cast(seen as time) as text) from item

-- booleans
select id, concat(n > 0, '!'), cast(ok as int) from item

-- computed decimals to text
select id, 'p' || price * price, 'p' || (price + 1), 'p' || round(price, 4), 'p' || -price, 'p' || price % 2, 'p' || round(price, -1) from item

-- mixed scales to text
-- declined: mysql, duckdb
select id, 'p' || coalesce(price, 0), 'p' || price / 3 from item

-- floats to text
-- declined: mysql, duckdb
select id, 'r' || ratio, 'r' || ratio * 1e20, 'r' || cast(ratio as real) from item

-- to integers
select id, cast(price as int), cast(ratio as int), cast(ratio as bigint), cast(n as smallint), cast(n as boolean) from item

-- to decimals
-- declined: duckdb
select id, cast(price as numeric(6,1)), cast(ratio as numeric(12,1)), cast(ratio as numeric), cast(big as numeric), cast(n as numeric(4,2)) from item

-- to floats
select id, cast(price as double precision), cast(n as float8) / 3, cast(cast(n as real) as float8) from item

-- between dates
select id, cast(day as timestamp), cast(seen as date), cast(seen as time), cast(seen as timestamp(0)), cast(seen as timestamptz) from item

-- from text
select id, cast(whole as int), cast(whole as bigint), cast(number as numeric(8,2)), cast(number as numeric), cast(number as float8),
  cast(stamp as date), cast(stamp as timestamp) from raw

-- text to boolean
-- declined: mysql
select id, cast(case when n > 0 then 'yes' else ' F' end as boolean) from item

-- bytes
select id, data, length(data), octet_length(data), cast(data as text), data = 'ab' from raw

-- constants
select 1.10, 1e3, 9223372036854775807, 'x' || 12345678901234567890.123, '5'::int + 1, date '2020-01-01', true, cast(null as date), 'a\b', E'a\tb'
