-- Gives the tables Oracle's types, and PostgreSQL what sqlglot leaves untranslated.
alter table item alter id type numeric, alter n type numeric, alter big type numeric, alter code type varchar(4),
  alter ok type numeric using cast(ok as int);
alter table tag alter id type numeric, alter item_id type numeric;
alter table node alter id type numeric, alter parent type numeric;
create view dual as select 'X' as dummy;

create function quotient(numeric, numeric) returns numeric return cast($1 as numeric(100,40)) / $2;
create function remainder(numeric, numeric) returns numeric return case when $2 = 0 then $1 else $1 % $2 end;
create function quotient(float8, float8) returns float8 return $1 / $2;
create function own_round(numeric, numeric default 0) returns numeric return round($1, cast($2 as int));
create function quotient(bigint, bigint) returns numeric return cast($1 as numeric(100,40)) / $2;
create function quotient(int, int) returns numeric return cast($1 as numeric(100,40)) / $2;
create function own_round(int) returns numeric return $1;
create function own_round(float8) returns float8 return round($1);
create function own_trunc(numeric, numeric default 0) returns numeric return trunc($1, cast($2 as int));
create function own_trunc(int) returns numeric return $1;
create function own_trunc(float8) returns float8 return trunc($1);
create function own_trunc(timestamp, text) returns timestamp return date_trunc(cast(
  '{"YYYY": "year", "Q": "quarter", "MM": "month", "IW": "week", "DD": "day", "HH24": "hour", "MI": "minute"}' as json) ->> $2, $1);
create function own_log(int, float8) returns float8 return log($2);
create function own_to_number(text) returns numeric return cast($1 as numeric);
create function own_to_number(text, text) returns numeric return cast(cast('x' || lpad($1, 8, '0') as bit(32)) as int);
create function own_to_char(text) returns text return $1;
create function own_to_char(numeric, text default 'TM9') returns text return case $2
  when 'TM9' then regexp_replace(cast(trim_scale($1) as text), '^(-?)0\.', '\1.')
  when 'FM0XXX' then lpad(to_hex(cast($1 as int)), 4, '0') else to_char($1, $2) end;
create function own_to_char(timestamp, text) returns text return to_char($1, $2);
create function own_to_timestamp(text, text) returns timestamp return cast($1 as timestamp);
create function own_numtodsinterval(numeric, text) returns interval return cast($1 || ' ' || $2 as interval);
create function own_add_months(timestamp, numeric) returns timestamp return case when extract(day from $1 + interval '1 day') = 1
  then $1 + interval '1 day' + $2 * interval '1 month' - interval '1 day' else $1 + $2 * interval '1 month' end;
create function own_substr(text, numeric, numeric default 4000) returns text
  return nullif(substr($1, cast($2 as int), greatest(cast($3 as int), 0)), '');
create function own_substr4(text, int, int) returns text return own_substr($1, $2, $3);
create function own_instr(text, text, numeric default 1, numeric default 1) returns int
  return regexp_instr($1, '***=' || $2, 1, cast($4 as int));
create function own_translate(text, text, text) returns text return nullif(translate($1, $2, $3), '');
create function own_rpad(text, numeric, text) returns text return nullif(rpad($1, cast($2 as int), $3), '');
create function own_ascii(text) returns int return case when ascii($1) = 1 then 0 else ascii($1) end;
create function own_asciistr(text) returns text return '\' || lpad(to_hex(ascii($1)), 4, '0');
create function own_unistr(text) returns text return unistr($1);
create function own_lengthb(text) returns int return octet_length($1);
create function pattern(text) returns text return replace($1, '\z', '\Z');
create function own_regexp_like(text, text, text) returns boolean return $1 ~ pattern($2);
create function own_regexp_substr(text, text, int, int, text default '', int default 0) returns text
  return nullif(regexp_substr($1, pattern($2), $3, $4, '', $6), '');
create function own_regexp_replace(text, text, text, int, int, text) returns text
  return nullif(regexp_replace($1, pattern($2), concat($3), $4, $5), '');
create function own_utl_i18n_string_to_raw(text, text) returns bytea return convert_to($1, 'UTF8');
create function own_utl_raw_length(bytea) returns int return length($1);
create function own_standard_hash(text, text) returns bytea
  return case $2 when 'MD5' then decode(md5($1), 'hex') else sha256(convert_to($1, 'UTF8')) end;
create function rawtohex(bytea) returns text return upper(encode($1, 'hex'));
create function hextoraw(text) returns bytea return decode($1, 'hex');
create function to_blob(bytea) returns bytea return $1;
create function days_later(date, numeric) returns date return $1 + cast($2 as int);
create function days_earlier(date, numeric) returns date return $1 - cast($2 as int);
create operator + (leftarg = date, rightarg = numeric, function = days_later);
create operator - (leftarg = date, rightarg = numeric, function = days_earlier);
-- A DATE has a time of day, and the difference of two is a number of days.
create function days_later(timestamp, numeric) returns timestamp return $1 + $2 * interval '1 day';
create function days_earlier(timestamp, numeric) returns timestamp return $1 - $2 * interval '1 day';
create function days_between(timestamp, timestamp) returns numeric return (extract(epoch from $1) - extract(epoch from $2)) / 86400;
create function days_between(date, date) returns numeric return $1 - $2;
create operator - (leftarg = date, rightarg = date, function = days_between);
create operator + (leftarg = timestamp, rightarg = numeric, function = days_later);
create operator - (leftarg = timestamp, rightarg = numeric, function = days_earlier);
create operator - (leftarg = timestamp, rightarg = timestamp, function = days_between);
set search_path = public, pg_catalog;
