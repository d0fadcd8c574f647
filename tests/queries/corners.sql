-- constant beside an aggregate
select 1, 'x' from (select count(*) from tag) t

-- unused aggregate of no rows
select count(*) from (select max(id) from tag where false) t

-- distinct over a window
select distinct day, count(*) over (partition by day) from tag

-- distinct then limit
select distinct upper(label) from tag order by 1 desc limit 3

-- order by an unselected aggregate
select label from tag group by label order by count(*) desc, sum(id) limit 2

-- alias that hides a column
select -id as id from tag order by tag.id limit 2

-- alias that hides a group key
select id % 2 as item_id, item_id as id, count(*) from tag group by id % 2, tag.item_id having tag.item_id > 1

-- repeated column names
select a.id, b.id as other from (select * from tag t join node o on o.id = t.id) x (id, b, c, d, e, f) , tag a, tag b where a.id = x.id and b.id = x.f

-- window over a window
select id, sum(r) over (order by id desc) from (select id, rank() over (order by label) as r from tag) t

-- filter beside a window
select id, r from (select id, label, count(*) over (partition by day) as r from tag) t where label = 'a'

-- filter above grouping sets
select * from (select label, count(*) as c from tag group by rollup (label)) t where label is null

-- filter above a union of decimals
select * from (select price as v from item union select cost from tag) t where v = 2.5

-- case of long and short texts
select id, case when id > 4 then repeat(label, 300) else 'x' end from tag union select 0, 'y'

-- long texts differ at their end
select count(distinct v), max(right(v, 1)) from (select repeat('x', 3000) || label as v from tag order by 1 limit 4) t

-- long texts as groups
select count(*) from (select repeat('x', 3000) || label from tag group by 1) t

-- wide decimals
select id, 'x' || (big * 1000000000000.000000001 + 0.1), 'x' || sum(big * 9999999999.0) over (order by id) from item

-- tiny quotients
-- declined: duckdb
select id, price / 300000000, 1.0 / big * 1000000000000 from item where big <> 0

-- quotients compared
select id from item where price / 4 = 0.625 or n / 3.0 > 3.9

-- quotient rounded
select id, round(price / 8, 2), cast(n / 2.0 as int), trunc(price / 3, 3), floor(n / 2.0) from item

-- integer types of sums
select sum(n) / 4, count(*) / 4, sum(big) / 4, max(n) / 5, sum(cast(n as smallint)) / 4 from item

-- smallest integers
select id, -2147483647 + 0 * id, -9223372036854775807 - 1 + abs(big), big % -1 from item

-- negative zero
select count(distinct ratio * 0), count(*) filter (where ratio * 0 = 0) from item

-- special floats
-- declined: mysql, duckdb
select id, cast('NaN' as float8) + ratio > 1e300, least(cast('Infinity' as float8), ratio) = ratio, greatest(cast('NaN' as numeric), price) = 'NaN' from item

-- first and last days
select id, date '9999-12-31' - day, least(seen, timestamp '0001-01-01 00:00:00'), cast(date '0099-01-01' + cast(id as int) as text),
  extract(year from coalesce(day, date '9999-12-31')), to_char(date '0099-01-01' + cast(id as int), 'YYYY') from item

-- dates from case
select id, case when n > 0 then day else date '2000-01-01' end + 1, coalesce(seen, day), greatest(day, date '2020-01-01') = seen from item

-- times
select id, cast(seen as time) > time '12:00', extract(hour from cast(seen as time)), extract(epoch from cast(seen as time)) from item

-- month ends
select id, day + interval '1 month' + interval '1 month', day + interval '2 months', seen - interval '1 month 1 day 1 second' from item

-- text constants as other types
select id from item where day = '2020-02-29' and price > '1' and seen in ('2020-02-29') and n <> '7' and (n > 0) = 't'

-- control characters
select id, length(name || E'\n'), name || E'\n' like 'a_', name || E'\n' ~ '^a$', name || E'\t' < name || ' ', name || E'\t' > name, trim(name || E'\t') from item

-- characters beyond the basic plane
select id, name || '😀' > name || '�', name || '😀' = name || '😁', reverse(name || '😀'), lpad('😀', cast(id as int), '😁') from item

-- patterns that vary
select i.id, t.id as tag from item i join tag t on i.name like t.label || '%'

-- null arguments
select id, lpad(name, null), substr(name, null), strpos(null, name), round(price, null), left(null, 1), day + cast(null as int), concat_ws(null, name) from item

-- boolean results
select n > 0, count(*), min(cast(n > 0 as int)), (n > 0) is null from item group by 1 order by 1

-- in with mixed numbers
select id, n in (5.0, 2.5), price in (10, 2.5), ratio in (0.5, 0.1), big in (9007199254740992, 7), big = 9007199254740992.0 from item

-- big integers beside floats
select id, big = cast(9007199254740992 as float8), cast(big as float8) = big from item

-- exists over an aggregate
select id, exists (select max(id) from tag where item_id = item.id), exists (select 1 from tag where item_id = item.id offset 1) from item

-- subquery with distinct and groups
select id, (select distinct day from tag where item_id = item.id and id < 3), (select sum(cost) from tag where item_id = item.id group by item_id) from item

-- subquery with a window
select id, (select max(r) from (select rank() over (order by label) as r from tag where item_id = item.id) w) from item

-- subquery on equal decimals of two scales
select id, (select count(*) from tag where cost = price), price in (select cost from tag) from item

-- subquery in the order of a window
select id, rank() over (order by (select count(*) from tag where item_id = item.id)) from item

-- subquery as a group key
select (select count(*) from tag where item_id = item.id), count(*) from item group by 1

-- cte inside a subquery
select id, (with mine as (select cost from tag where item_id = item.id) select max(a.cost - b.cost) from mine a, mine b) from item

-- cte named like its table
with tag as (select id + 1 as id from tag) select a.id from tag a join tag b on a.id = b.id + 1

-- sum over frames that shrink
select id, sum(ratio) over w, min(price) over w, max(name) over w, count(*) over w from item window w as (order by id rows between current row and 2 following)

-- empty frames
select id, sum(cost) over w, count(cost) over w, first_value(label) over w, min(id) over w from tag window w as (order by id rows between 2 following and 2 following)

-- last value by peers
select id, last_value(day) over (order by day), first_value(cost) over (order by cost desc), nth_value(id, 3) over (order by id) from tag

-- neighbours of computed values
select id, lag(price * 2) over (order by id), lag(n > 0) over (order by id), lead(name, 1, 'longer than the thirty characters of a name') over (order by id), lag(n, 1, id) over (order by id) from item

-- text collected from nothing
select item_id, string_agg(label, ',' order by id) filter (where id > 2), string_agg(cast(cost as text), ';' order by cost desc) from tag group by 1

-- subquery that reads a window
select id, (select count(*) from item where price > low) from (select id, min(cost) over (partition by item_id) as low from tag) t

-- two windows on one decimal key
select rank() over (partition by cost), max(regexp_replace(' ', 'a', 'b')) over (partition by cost) from tag

-- condition that guards the next
select id from item where n <> 0 and 10 / n > 1 and name like '%a%'

-- a sign binds tighter than a power
select id, -2 ^ id, -id ^ 2, 2 ^ -id ^ 2, @ n - 7, |/ id + 3 from item

-- a match binds as concatenation does
select id, name ~ 'a' || 'b', ok = name ~ 'a', name ~~ 'a' || '%', not exists (select 1 from tag) is null from item

-- what could be taken for an alias
select id, n isnull, 'a'
  'b', n>-1, n::text collate "C", char 'abc ' from item

-- intervals with fields
select id, seen + interval '1 02:00:00', seen + interval '1.5' day, seen + interval '1-2' year to month,
  seen + interval '1:30' minute to second, seen + interval(0) '1.6 s', seen + '90'::interval minute,
  seen + interval '1:02.5', seen + interval '14 months' year, seen + interval '0.125 years', seen + interval 'P1DT2H' from item

-- halves of a second round away from 2000
select id, (seen - interval '30 years' + interval '0.5 s')::timestamp(0), (seen + interval '0.0005 s')::timestamp(3),
  timestamp(0) '2024-01-01 10:00:00.6', timestamp(1) '1999-01-01 10:00:00.25', time(0) '10:00:00.5' from item

-- zones that are no names
-- declined: mysql, duckdb
select id, (seen + interval '5 months') at time zone 'CET', seen at time zone 'pst', seen at time zone 'UTC+3',
  seen::timestamptz at time zone '-05:30', (seen + interval '200 years 5 months') at time zone 'Europe/Berlin' from item

-- the hour of a date
select id, date_part('hour', day), time '10:00' + day from item

-- no time added an unknown number of times
select id, seen + n * interval '0 days', day + n * interval '0 days' from item

-- a real stays a real
-- may be declined
select id, nullif((id / 10.0)::real, 0)::text, (id / 10.0)::real in (0.1, 0.2), nullif(day, seen)::text from item

-- a float is rounded to its sure digits first
select id, (ratio * 0.3)::numeric(12,1) from item
