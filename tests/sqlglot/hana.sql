-- Gives the tables HANA's types, and PostgreSQL HANA's functions. Text is counted in UTF-16 units.
alter table item alter code type varchar(4);
create view dummy as select 'X' as dummy;

create function units(text) returns int return length(regexp_replace($1, '[\U00010000-\U0010FFFF]', '..', 'g'));
create function own_length(text) returns int return units($1);
create function own_length(bytea) returns int return length($1);
create function strtobin(text, text) returns bytea return convert_to($1, 'UTF8');
create function own_to_binary(text) returns bytea return convert_to($1 || repeat('..', units($1) - length($1)), 'UTF8');
create function bintohex(bytea) returns text return upper(encode($1, 'hex'));
create function hash_sha256(bytea) returns bytea return sha256($1);
create function hash_md5(bytea) returns bytea return decode(md5($1), 'hex');
create function own_locate(text, text, int default 1, int default 1) returns int return regexp_instr($1, '***=' || $2, $3, $4);
create function own_unicode(text) returns int return ascii($1);
create function own_nchar(int) returns text return chr($1);
create function substr_regexpr(text, text, int default 1, int default 0) returns text return regexp_substr($2, $1, 1, $3, '', $4);
create function replace_regexpr(text, text, text, text) returns text
  return regexp_replace($2, $1, $3, case $4 when 'ALL' then 'g' else '' end);

create function own_to_nvarchar(anyelement) returns text language sql as 'select cast($1 as text)';
create function own_to_nvarchar(timestamp, text) returns text return to_char($1, replace($2, 'FF7', 'US"0"'));
create function own_to_nvarchar(time, text) returns text return to_char($1, $2);
create function own_to_integer(anyelement) returns int language sql as 'select cast($1 as int)';
create function own_to_decimal(anyelement) returns numeric language sql as 'select cast(cast($1 as text) as numeric) * 1.00000000000000000000';
create function own_round(numeric, int, text) returns numeric return case $3 when 'ROUND_DOWN' then trunc($1, $2) else round($1, $2) end;
create function own_mod(numeric, numeric) returns numeric return case when $2 = 0 then $1 else $1 % $2 end;
create function own_log(int, float8) returns float8 return log($2);

create function own_to_timestamp(text, text default '') returns timestamp return cast($1 as timestamp);
create function own_to_time(text, text) returns time return cast($1 as time);
create function own_add_days(date, int) returns date return $1 + $2;
create function own_add_days(timestamp, int) returns timestamp return $1 + $2 * interval '1 day';
create function own_add_months(timestamp, int) returns timestamp return $1 + $2 * interval '1 month';
create function own_add_nano100(timestamp, bigint) returns timestamp return $1 + cast($2 / 10 || ' us' as interval);
create function days_between(date, date) returns int return $2 - $1;
create function own_year(timestamp) returns int return extract(year from $1);
create function own_month(timestamp) returns int return extract(month from $1);
create function own_dayofmonth(timestamp) returns int return extract(day from $1);
create function own_dayofyear(timestamp) returns int return extract(doy from $1);
create function own_weekday(timestamp) returns int return extract(isodow from $1) - 1;
create function own_hour(time) returns int return extract(hour from $1);
create function own_minute(time) returns int return extract(minute from $1);
create function own_second(time) returns int return floor(extract(second from $1));
create function own_hour(timestamp) returns int return extract(hour from $1);
create function own_minute(timestamp) returns int return extract(minute from $1);
