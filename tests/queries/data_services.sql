-- decode
-- same as: select id, case when n > 4 then 'big' when n > 0 then null when name = 'A' then name else 'rest' end, case when ok then price else 0 end, coalesce(name, '?'), coalesce(n, 0) from item
select id, decode(n > 4, 'big', n > 0, null, name = 'A', name, 'rest'), ifthenelse(ok, price, 0), nvl(name, '?'), ifnull(n, 0) from item

-- trims
-- row: a|a . a |a .a
select rtrim_blanks(name), ltrim_blanks('  ' || name) || '. ' || name, ltrim_blanks_ext(chr(9) || name) || '.' || rtrim_blanks_ext(name || chr(10))
from item where id = 5

-- searching
-- row: 2|NULL|14|NULL| it's Ünï 😀 y|Ünï|x|NULL|s Ünï 😀 x
select index(name, 'it', 1), index(name, 'IT'), index(name || 't', 't', 4), index(name, 'i', 99), replace_substr(name, 'x', 'y'),
  word(name, 2), word_ext(name, -1, ' '), word_ext(name, 9, ' '), word_ext(name, 2, ''';') from item where id = 8

-- word zero
-- row: 1|NULL|NULL|NULL|right|NULL
-- row: 2|left|NULL|a|right|NULL
-- row: 3|right|NULL|b|right|NULL
select id, word('left right', cast(id as int) - 1), word('left right', 0), word_ext(';a;;b', cast(id as int) - 1, ';'),
  word('left right', -1), word('left right', -3) from item where id <= 3

-- months
-- row: 1|2020-03-31|2019-02-28|2020-02-29|2020-03-31 00:00:00
-- row: 2|2020-02-29|2019-01-31|2020-01-31|2020-02-29 23:59:59.999999
-- row: 3|NULL|NULL|NULL|NULL
-- row: 4|2021-02-03|2020-01-03|2021-01-31|2021-02-03 12:00:00.5
select id, add_months(day, 1), add_months(day, -12), last_date(day), add_months(seen, 1) from item where id <= 4

-- parts of dates
-- row: 2021|1|1|3|3|7
select year(day), quarter(day), month(seen), day_in_month(day), day_in_year(day), day_in_week(day) from item where id = 4

-- differences
-- row: 1|309|10|0|-7416|0
-- row: 2|338|11|0|-8112|86399
select id, date_diff(day, date '2021-01-03', 'D'), date_diff(day, date '2021-01-03', 'MM'), date_diff(day, date '2021-01-03', 'YY'),
  date_diff(date '2021-01-03', day, 'H'), date_diff(day, seen, 'S') from item where id <= 2

-- decimals
-- row: 1234.57
select to_decimal('1.234,56' || (id + 6), ',', '.', 2) from item where id = 1

-- patterns
-- row: 1|1|0|1|0
-- row: 2|0|0|1|1
-- row: 3|NULL|NULL|NULL|NULL
-- row: 10|0|1|0|1
select id, match_pattern(name, 'x'), match_pattern(name, '99'), match_pattern(name, '?'), match_pattern(name, '[!a-z]*') from item where id in (1, 2, 3, 10)

-- valid numbers
-- row: 1|1|0|1|1|0|1
-- row: 2|1|0|1|1|0|1
-- row: 3|1|0|0|1|0|1
-- row: 4|NULL|NULL|NULL|NULL|NULL|NULL
select id, is_valid_int(whole), is_valid_int(number), is_valid_decimal(number, '#,###.##'), is_valid_double(number), is_valid_real(stamp),
  is_valid_int(whole, '#,###') from raw

-- valid dates
-- row: 1|1|0|0|0
-- row: 2|0|0|1|1
-- row: 3|0|0|0|0
select id, is_valid_date(stamp, 'YYYY-MM-DD'), is_valid_date(replace(stamp, '2020', '2100'), 'YYYY-MM-DD'),
  is_valid_datetime(left(stamp, 19), 'YYYY-MM-DD HH24:MI:SS'), is_valid_time(substr(stamp, 12, 5), 'HH24:MI') from raw where id < 4

-- row hash format
-- same as: select id, encode(sha256(convert_to(coalesce('V' || big || ';', 'N') || coalesce('V' || trim_scale(price) || ';', 'N') || coalesce('T' || length(name) || ':' || name, 'N') || coalesce('T' || length(code) || ':' || code, 'N') || coalesce('V' || cast(n > 0 as int) || ';', 'N') || coalesce('V' || day || ';', 'N') || coalesce('V' || seen || ';', 'N'), 'UTF8')), 'hex') from item
select id, row_hash(big, price, name, code, n > 0, day, seen) from item

-- row hash of stored booleans
-- same as: select id, encode(sha256(convert_to(coalesce('V' || cast(ok as int) || ';', 'N'), 'UTF8')), 'hex') from item
select id, row_hash(ok) from item

-- row hash never changes
-- row: ec655cd749e10994e8bef326b0e3b3359f1080f71cac493a959e655736535c01|f5ccc3ef90f2fc5f932255f1cc1cec76780b68e853504464efcac9d62c37671e
select row_hash(n, price, name, day, seen), row_hash(null, '', 1.0) from item where id = 1

-- row hash ignores scale
-- row: 1|1|0
select row_hash(price) = row_hash(cost), row_hash(price * 2) = row_hash(n), row_hash(n) = row_hash(cast(n as text))
from item join tag using (id) where id = 1

-- sap dates and times
-- row: 1|2026-02-28|23:59:01
-- row: 2|NULL|00:00:00
-- row: 3|NULL|NULL
-- row: 4|NULL|NULL
select id, sap_date(decode(id = 1, '20260228', id = 2, '00000000', id = 3, ' ')), sap_time(decode(id = 1, '235901', id = 2, '000000', id = 3, '')) from raw

-- sap numbers
-- row: 1|000042|42|-1234.5
-- row: 2|A-0042|A-0042|7
-- row: 3|0000000|0|-3
-- row: 4|NULL|NULL|NULL
select id, alpha_in(k, 6), alpha_out(k), to_decimal(decode(id = 1, '1.234,50-', id = 2, '7', id = 3, ' 3- '), ',', '.', 2)
from (select id, decode(id = 1, '0042', id = 2, 'A-0042', id = 3, '0000000') as k from raw) s

-- trying integers
-- row: 1|42|NULL|NULL|NULL|1
-- row: 2|-7|NULL|NULL|NULL|2
-- row: 3|0|NULL|0|NULL|3
-- row: 4|NULL|NULL|NULL|NULL|NULL
select id, try_cast(whole as int), try_cast(number as int), try_cast(trim(whole) || '00000' as smallint), try_cast('x' as int),
  try_cast(id * 10000 as smallint) / 10000 from raw

-- trying decimals
-- row: 1|1.5|NULL
-- row: 2|-0.01|NULL
-- row: 4|NULL|NULL
select id, try_cast(number as numeric(4,2)), try_cast(stamp as numeric(9,2)) from raw where id <> 3

-- trying dates
-- row: 1|2020-02-29|NULL|NULL|NULL
-- row: 2|2021-12-31|2021-12-31 23:59:58.25|NULL|NULL
-- row: 3|1999-01-02|1999-01-02 00:00:00|NULL|NULL
-- row: 4|NULL|NULL|NULL|NULL
select id, try_cast(stamp as date), try_cast(replace(stamp, '2020', '2100') as timestamp), try_cast(whole as date),
  try_cast('2021-04-3' || id as date) from raw
