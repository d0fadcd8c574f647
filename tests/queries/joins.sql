-- inner on text
select i.id, t.id as tag from item i join tag t on t.label = i.name

-- inner on decimals of two scales
select i.id, t.id as tag from item i join tag t on t.cost = i.price

-- inner on dates
select i.id, t.id as tag from item i join tag t using (day)

-- date with timestamp
select i.id, t.id as tag from item i, tag t where t.day = i.seen

-- integer with decimal
select i.id, t.id as tag from item i join tag t on t.cost = i.id

-- padded text
select a.id, b.id as other from item a join item b on a.code = b.code or a.code = upper(b.name)

-- left with conditions on each side
select i.id, t.id as tag from item i left join tag t on t.item_id = i.id and i.n > 0 and t.label <> 'A'

-- left then filter
select i.id from item i left join tag t on t.item_id = i.id where t.id is null or t.cost > 1

-- left to computed columns
select i.id, t.fixed, t.filled from item i
left join (select item_id, 'k' as fixed, coalesce(label, '?') as filled from tag) t on t.item_id = i.id

-- right
select i.name, t.label from item i right join tag t on t.item_id = i.id and i.ok

-- cross
select count(*), sum(i.n * t.cost) from item i cross join tag t

-- natural
select * from (select id, day, name from item) i natural left join tag

-- full
select i.id, t.id as tag from item i full join tag t on t.label = i.name and t.id > 1

-- full using
select day, i.id, t.id as tag from item i full join tag t using (day)

-- full three ways
select id, n, label, title from item full join tag using (id) full join node using (id)

-- full without equality
-- same as: select i.id, t.id from item i left join tag t on t.cost > i.price * 4 + 3 and i.n > 0 union all select null, id from tag t where not exists (select from item i where t.cost > i.price * 4 + 3 and i.n > 0)
select i.id, t.id as tag from item i full join tag t on t.cost > i.price * 4 + 3 and i.n > 0

-- full on false
select i.id, t.id as tag from item i full join tag t on false

-- full of aggregates
select * from (select n as k, count(*) as items from item group by n) i
full join (select item_id as k, sum(cost) as costs from tag group by 1) t using (k)

-- nested
select i.id, t.id as tag, o.title from item i left join (tag t join node o on o.id = t.id and o.parent > 1) on t.item_id = i.id

-- null safe
select i.id, t.id as tag from item i join tag t on t.label is not distinct from i.name or t.cost is not distinct from i.price

-- range
select i.id, t.id as tag from item i join tag t on t.day between i.day - 2 and i.day and t.label >= i.name

-- lateral top rows
select i.id, t.label from item i, lateral (select label from tag where item_id = i.id order by label desc limit 1) t

-- lateral left aggregate
select i.id, t.total, t.tags from item i
left join lateral (select sum(cost) + i.n as total, count(*) as tags from tag where item_id <= i.n) t on t.tags <> 3

-- lateral values
select i.id, v.what, v.amount from item i cross join lateral (values ('n', i.n), ('big', i.big)) v (what, amount)

-- lateral expression
select i.id, x.twice, y.more from item i, lateral (select i.n * 2 as twice) x, lateral (select x.twice + 1 as more) y

-- subquery in on
-- declined: duckdb
select i.id, t.id as tag from item i left join tag t on t.id = (select min(id) from tag where item_id = i.id)

-- null safe on decimals
select a.id, b.id as other from tag a left join tag b on a.cost is not distinct from b.cost

-- null safe beside a plain key
select a.id, b.id as other from tag a join tag b on a.item_id is not distinct from b.item_id where a.label = b.label

-- on expressions
select i.id, t.id as tag from item i left join tag t on upper(t.label) = upper(i.name) and t.cost * 2 = i.price + i.price
