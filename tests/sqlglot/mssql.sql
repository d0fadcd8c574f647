-- Gives the tables SQL Server's types, and PostgreSQL what sqlglot leaves untranslated. By default, text compares
-- without regard to case or accents. Under any collation, `=` ignores trailing blanks.
create collation database_default (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
create collation latin1_general_100_bin2 from "C";
create collation latin1_general_100_cs_as_sc from "und-x-icu";
create collation latin1_general_100_cs_as_sc_utf8 from "und-x-icu";
alter table item alter name type varchar(30) collate database_default, alter code type varchar(4) collate database_default,
  alter ok type int using cast(ok as int);
alter table tag alter label type varchar(30) collate database_default;
alter table node alter title type varchar(5) collate database_default;

create operator + (leftarg = text, rightarg = text, function = textcat);
create operator + (leftarg = bytea, rightarg = bytea, function = byteacat);
create function datalength(text) returns int return length($1) * 2;
create function datalength(bytea) returns int return length($1);
create function to_bit(bigint) returns int return cast($1 <> 0 as int);
create function dateadd(text, bigint, date) returns date return cast($3 + $2 * cast('1 ' || $1 as interval) as date);
create function dateadd(text, bigint, timestamp) returns timestamp return $3 + $2 * cast('1 ' || $1 as interval);
create function make_date(numeric, numeric, int) returns date return make_date(cast($1 as int), cast($2 as int), $3);
create function iso(text) returns timestamp return cast($1 as timestamp);
create function iso(time) returns text return to_char($1, 'HH24:MI:SS.US"0"');
create function iso(timestamp) returns text return to_char($1, 'YYYY-MM-DD HH24:MI:SS.US"0"');
create function own_substring(text, bigint, bigint) returns text language sql as 'select substr($1, cast($2 as int), cast($3 as int))';
create function own_substring(bytea, int, int) returns bytea return substr($1, $2, $3);
create function own_charindex(text, text, int default 1) returns int
  return coalesce(nullif(strpos(substr($2, $3) collate "C", $1), 0) + $3 - 1, strpos($1 collate "C", $2) * 0);
create function own_hashbytes(text, text) returns bytea
  return case $1 when 'MD5' then decode(md5($2), 'hex') else sha256(convert_to($2, 'UTF8')) end;
create function own_replicate(text, int) returns text return repeat($1, $2);
create function own_space(int) returns text return repeat(' ', $1);
create function own_unicode(text) returns int return ascii($1);
create function own_log(float8) returns float8 return ln($1);
create function own_log10(float8) returns float8 return log($1);
create function own_atn2(float8, float8) returns float8 return atan2($1, $2);
create function padded_equal(text, text) returns boolean language sql
  as 'select rtrim($1) operator(pg_catalog.=) rtrim($2)';
create operator = (leftarg = text, rightarg = text, function = padded_equal);
set search_path = public, pg_catalog;
