-- comparisons
select id, name = 'a', name < 'a', name >= 'B', name in ('A', 'e', ''), name between 'A' and 'a', code = 'ab', code > 'a',
  case name when 'a' then 1 when 'a ' then 2 end, nullif(name, 'A'), 'a' = 'A', 'a' < 'a ' from item

-- padded with trailing blanks
select id, code = 'ab  ', code in ('ab ', 'b'), length(code), code || '.' from item

-- like
select id, name like 'a%', name like '_', name like '%\%\_%', name like '%!%%' escape '!', name not like '%', name ilike 'É',
  name like '%\\c', name ilike '%üNÏ%', 'a ' like name, name similar to '(a|b)%' from item where id <> 7 or name like 'b_\_%'

-- lengths
select id, length(name), char_length(name), character_length(name), octet_length(name), bit_length(name), ascii(name), chr(cast(id * 40 as int)) from item

-- letter case
select id, upper(name), lower(name), upper(name) = 'A', upper(name) < 'a' from item

-- capitals
-- declined: mysql
select id, initcap(name || ' oNE-two') from item where id <> 8

-- parts
select id, substr(name, 2), substr(name, 0, 2), substr(name, -1, 4), substring(name from 2 for 3), substring(name for 1), substr(name, cast(n as int)),
  left(name, 2), left(name, -1), right(name, 3), right(name, -1), right(name, 0), left(name, cast(n as int)) from item

-- searching
select id, strpos(name, 'a'), position('x' in name), strpos(name, ''), starts_with(name, 'a'), split_part(name, ' ', 2), split_part(name, ' ', -1),
  split_part(name, '', 1), split_part(name, 'a', 1) from item

-- trimming
select id, trim(name), ltrim(name), rtrim(name), btrim(name, ' xa'), trim(leading 'a' from name), trim(trailing 'c\' from name), ltrim(name, '') from item

-- padding
select id, lpad(name, 3), rpad(name, 5, 'éx'), lpad(name, cast(n as int), '0'), rpad(name, 2, ''), repeat(name, cast(n as int)) from item

-- replacing
select id, replace(name, 'a', 'é'), replace(name, '', 'x'), replace('', '', name), translate(name, 'aé%', '12'), reverse(name), overlay(name placing 'XY' from 2 for 1) from item

-- swapping
-- declined: mysql
select id, translate(name, 'aA', 'Aa') from item

-- joining
select id, name || n, concat(name, n, null, day), concat_ws('-', name, n, day), concat_ws(name, 'x', 'y'), name || null from item

-- digests
-- may be declined
select id, md5(name) from item

-- regular expressions
select id, name ~ '^[a-z]', name ~* '^A$', name !~ '\d+', name ~ '^.$', name collate "C" ~ '\w', regexp_like(name, 'b', 'i'), name ~ '\s$' from item

-- case of letters beyond ascii in patterns
select id, name collate "C" ~* 'É', name collate "C" ~* '^[a-z]$' from item

-- replacing by pattern
select id, regexp_replace(name, '[a-z]', '<\&>'), regexp_replace(name collate "C", '(\w)(\W)', '\2\1', 'g'), regexp_replace(name, 'A', '$1', 'gi'),
  substring(name from '[a-z]+'), substring(name from '.(.)'), regexp_substr(name, '\d+') from item

-- longest alternative
-- declined: mysql, duckdb
select id, substring(name from 'a|a |1|10'), regexp_replace(name, 'x*', '-', 'g') from item

-- padded beside varchar
select id, cast(name as char(3)) = name, code < name from item
