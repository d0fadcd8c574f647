-- arithmetic
select id, day + 1, day - cast(n as int), day - date '2020-01-01', day + interval '1 month', day - interval '1 year 1 day',
  seen + interval '90 minutes', seen + n * interval '1 day', interval '1 week' + day, day + time '10:30', seen > day from item

-- parts of dates
select id, extract(year from day), extract(quarter from day), extract(month from day), extract(week from day), extract(isoyear from day),
  extract(day from day), extract(doy from day), extract(dow from day), extract(isodow from day), extract(epoch from day),
  extract(century from day), extract(decade from day) from item

-- parts of timestamps
select id, extract(hour from seen), extract(minute from seen), extract(second from seen), extract(milliseconds from seen),
  extract(microseconds from seen), extract(epoch from seen), date_part('year', seen), date(seen) from item

-- truncation
select id, date_trunc('year', seen), date_trunc('quarter', seen), date_trunc('month', day), date_trunc('week', seen), date_trunc('day', seen),
  date_trunc('hour', seen), date_trunc('minute', seen), date_trunc('second', seen), date_trunc('milliseconds', seen) from item

-- differences
select id, extract(epoch from seen - timestamp '2020-01-01'), extract(day from seen - cast(day as timestamp)) from item

-- intervals
-- declined: mysql, duckdb
select id, cast(seen - timestamp '2020-01-01' as text), cast(age(seen, timestamp '2000-03-31') as text), seen - day > interval '1 hour',
  cast(interval '1 month' * ratio as text) from item

-- totals of intervals
-- declined: mysql, duckdb
select cast(sum(seen - day) as text), cast(max(seen - day) as text), cast(avg(seen - day) as text) from item

-- formats
select id, to_char(day, 'YYYY-MM-DD'), to_char(seen, 'DD.MM.YY HH24:MI:SS.MS'), to_char(day, 'Mon FMDD, Day'), to_char(seen, 'HH12 am "Q"Q IYYY-IW DDD D'),
  to_char(day, 'FMMonth DY%') from item

-- parsing
select id, to_date(to_char(day, 'DD/MM/YYYY'), 'DD.MM.YYYY'), to_date(to_char(day, 'YYYYMM'), 'YYYYMM'), to_date(to_char(day, 'DD Mon YYYY'), 'DD Mon YYYY'),
  to_timestamp(to_char(seen, 'YYYYMMDD HH24MISS'), 'YYYYMMDD HH24MISS') from item

-- making
select id, make_date(2020, cast(id as int), 28), to_timestamp(n * 86400.5) from item

-- making times
-- declined: mysql
select id, make_timestamp(2020, 2, cast(id as int), 23, 59, 1.5), make_time(cast(id as int), 0, 59.25) from item

-- zones
-- declined: mysql
select id, seen at time zone 'America/New_York', timezone('Asia/Kolkata', cast(seen as timestamptz)) from item

-- utc
select id, seen at time zone 'UTC' from item

-- the time of the run
-- row: 1|1|1|1|1|1
select now() = current_timestamp, current_date = cast(sysdate() as date), localtimestamp > timestamp '2020-01-01', systime() is not null,
  cast(now() as date) > day, sysdate() = localtimestamp from item where id = 1

-- parsing short fields
select id, to_date(id || '.2.2020', 'DD.MM.YYYY'), to_date('2020020' || (id % 9 + 1), 'YYYYMMDD'), to_date('1/' || id || '/69', 'DD/MM/YY'),
  to_timestamp('2020-1-' || id, 'YYYY-MM-DD HH24:MI:SS'), to_timestamp('2020-01-02T3:' || id || ':05.25', 'YYYY-MM-DD"T"HH24:MI:SS.MS') from item
