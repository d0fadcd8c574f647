-- scalar
select id, (select max(label) from tag), price - (select avg(cost) from tag) from item

-- correlated count
select id, (select count(*) from tag where label = name), (select sum(cost) from tag where item_id < item.n) from item

-- lookup
select id, (select cost from tag where tag.id = item.n), (select day from tag where tag.id = item.id) from item

-- first by order
select id, (select label from tag where item_id = item.id order by cost desc limit 1) from item

-- exists
select id, exists (select 1 from tag where label > name) from item where not exists (select * from tag where item_id = n)

-- in with nulls
select id, name in (select label from tag), price not in (select cost from tag where cost is not null),
  n in (select item_id from tag where false), day in (select day from tag) from item

-- not in
select id from item where name not in (select label from tag where label is not null)

-- correlated in
select id, name in (select label from tag where item_id = item.id) from item

-- rows in
select id, (id, name) in (select item_id, label from tag), (n, name) not in (select item_id, label from tag) from item

-- in with limit
select id from item where id in (select item_id from tag order by cost desc nulls last, id limit 2)

-- correlated in with limit
select id from item where name in (select label from tag where item_id = item.id order by label limit 1)

-- any and all
select id, name > all (select label from tag where id < 4), price <= any (select cost from tag),
  n <> all (select item_id from tag where id <> 4), n = all (select item_id from tag where id < 3) from item

-- arrays of constants
select id, n = any (array[1, 5]), name <> all (array['a', 'B']) from item

-- two levels
select id from item i where exists (select 1 from tag t where t.item_id = i.id and t.id in (select id from node where parent < i.n))

-- correlated derived table
select id, (select max(c) from (select count(*) as c from tag where item_id <= item.id group by label) g) from item

-- correlated union
select id, (select count(*) from (select label from tag where item_id = item.id union select item.name) u) from item

-- in having
select n, count(*), (select count(*) from tag where item_id = n) from item group by n
having count(*) >= (select count(*) from tag where item_id = n)

-- in an aggregate
select sum((select count(*) from tag where item_id = item.id)) from item

-- in order by
select id from item order by (select min(cost) from tag where item_id = item.id), id limit 4

-- guarded by case
select id, case when id = 2 then (select label from tag where item_id = item.id) end from item

-- first in a list
select id, n in ((select max(id) from node) - 2, 0), n in ((select 1) union (select 2)), n in ((select 5)) from item

-- a subquery in a row before in
select id, (id, (select max(item_id) - 98 from tag)) in (select id, item_id from tag),
  (n, (select min(label) from tag where tag.item_id = item.id)) not in (select item_id, label from tag) from item

-- a subquery and an aggregate in a row before in
select n, (count(*), (select min(id) from tag)) in (select id, item_id from tag) from item group by n

-- the column of a subquery in a row before in
select id, (id, low) in (select id, item_id from tag) from (select id, (select min(id) from tag) as low from item) lows
