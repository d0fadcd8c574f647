-- integer by zero
-- fails
select id / n from item

-- remainder by zero
-- fails
select id % n from item

-- decimal by zero
-- fails
select 1 / price from item

-- float by zero
-- fails
select 1 / ratio from item

-- zero in a condition
-- fails
select id from item where 10 / n > 1

-- zero in an aggregate
-- fails
select sum(10 / n) from item

-- bigint overflow
-- fails
select big * big from item

-- integer overflow
-- fails
select cast(n as int) * cast(n + 2000000000 as int) from item

-- float overflow
-- fails
select ratio * 1e308 from item

-- narrowing
-- fails
select cast(big as int) from item

-- narrowing to smallint
-- fails
select cast(price * 100 as smallint) from item

-- decimal overflow
-- fails
select cast(price as numeric(4,2)) from item

-- text as integer
-- fails
select cast(name as int) from item where id = 1

-- empty text as integer
-- fails
select cast(name as int) from item where id = 4

-- fraction as integer
-- fails
select cast(number as int) from raw where id = 1

-- text as decimal
-- fails
select cast(name as numeric) from item where id = 1

-- empty text as decimal
-- fails
select cast(name as numeric) from item where id = 4

-- empty text as float
-- fails
select cast(name as float8) from item where id = 4

-- text as date
-- fails
select cast(name as date) from item where id = 1

-- no such day
-- fails
select cast('2021-02-' || (28 + id) as date) from item where id = 1

-- day zero
-- fails
select cast('2021-02-0' || n as date) from item where id = 4

-- no such day in a format
-- fails
select to_date('31.02.202' || id, 'DD.MM.YYYY') from item where id = 1

-- no such month
-- fails
select make_date(2020, cast(n + 8 as int), 1) from item where id = 1

-- several rows
-- fails
select (select label from tag where item_id = item.id) from item

-- several rows without correlation
-- fails
select (select label from tag) from item

-- root of a negative
-- fails
select sqrt(price) from item

-- logarithm of zero
-- fails
select ln(ratio) from item where id = 4

-- fractional power of a negative
-- fails
select power(ratio, 0.5) from item

-- negative length
-- fails
select substr(name, 1, cast(n as int)) from item

-- part zero
-- fails
select split_part(name, 'a', cast(n as int)) from item

-- case guards
select id, case when n <> 0 then 10 / n end, coalesce(id, 1 / (id - id)), 10 / nullif(n, 0) from item

-- case guards a cast
select id, case when name ~ '^[0-9]+$' then cast(name as int) else -1 end from item

-- repeated behind guards
select id, case when n <> 0 then 10 / n end, case when n > 0 then 10 / n + 1 else 0 end from item

-- a negative length with no start
-- fails
select substring(name for n) from item

-- an hour with no minutes
-- fails
select cast(stamp || ' 10' as timestamp) from raw where id = 1
