-- counting
with recursive r (x) as (select 1 union all select x + 1 from r where x < 1500) select count(*), sum(x) from r

-- paths
with recursive r as (
  select id, cast(title as text) as path, 0 as depth from node where parent is null
  union all select o.id, r.path || '/' || o.title, depth + 1 from node o join r on o.parent = r.id
) select * from r

-- cycle ended by union
with recursive r as (select id, title from node where id = 6 union select o.id, o.title from r join node o on o.parent = r.id) select * from r

-- union tells case apart
with recursive r (t) as (select cast('x' as text) union select upper(t) from r) select t from r

-- growing decimals
-- declined: duckdb
with recursive r (x, amount) as (select 1, cast(100 as numeric) union all select x + 1, amount * 1.05 from r where x < 5) select * from r

-- days
with recursive r (d) as (select min(day) from tag where id < 3 union all select d + 1 from r where d < date '2020-03-03') select d from r

-- joined to another table
with recursive r as (select id from node where id = 1 union all select t.id from r join tag t on t.item_id = r.id and t.id > r.id)
select r.id, label from r left join tag using (id)

-- read twice
with recursive r (x) as (select 1 union all select x * 2 from r where x < 8) select a.x, b.x as y from r a join r b on a.x < b.x

-- with a subquery
with recursive r (x) as (select 1 union all select x + 1 from r where x < (select count(*) from tag)) select x from r

-- computed in a derived table
with recursive r (x) as (select 1 union all select y from (select x + 2 as y from r) s where y < 9) select x from r

-- correlated
select id, (with recursive r as (select id from node where id = tag.item_id union select o.id from node o join r on o.parent = r.id) select count(*) from r) from tag
