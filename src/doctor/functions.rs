//! Has a database compute each function on a few made-up rows, and holds the answer against the engine's.

use super::{Check, Finding, compare, lines};
use crate::error::Result;
use crate::place::{self, Executor};
use crate::plan::bind::{Binder, EmptyProject};
use crate::plan::parse::SqlText;
use crate::plan::{Plan, rules};
use crate::project::datastores::Datastores;
use crate::sql;
use crate::store::Database;
use crate::store::engine::DEFAULT_MEMORY_LIMIT;

/// `wide` has a character beyond the BMP, on which some databases are made to fail where they would miscount.
const SAMPLE: &str = "with sample (id, n, price, ratio, name, wide, digits, day, seen, stamp) as (values
    (1, 5, 1234.56, cast(0.5 as float8), 'Grüne Au 7 ', 'a😀b', '0042', date '2020-02-29',
        timestamp '2020-02-29 13:14:15.016', '20200229'),
    (2, -7, -0.05, cast(-0.25 as float8), ' b%_c,d', 'É', '000', date '1969-12-31',
        timestamp '2021-01-31 23:59:59.999999', '19991231'),
    (3, 0, 2.50, cast(0.75 as float8), '', '', '17', date '2021-01-03', timestamp '2000-01-01 00:00:00', '20210103'),
    (4, null, null, null, null, null, null, null, null, null))";

/// Each is a select list over the sample.
const EXPRESSIONS: &str = "n + 1, n - id, n * 3, n / 2, -n; price + 0.005, price * price, price / 7; ratio * n / 3;
    name = 'a', name < 'a', name = rtrim(name), name in ('', 'b'); name || '!', concat(name, n), concat_ws('-', name, n);
    name like '%u 7_', name ilike 'GRÜ%'; coalesce(n, 0), nvl(name, '?'), ifnull(n, 1), nullif(n, 0);
    greatest(n, id), least(name, 'a'); decode(n > 0, 'up', n < 0, 'down', 'flat'), ifthenelse(n > 0, 1, 0);
    num_nulls(n, name), num_nonnulls(n, name); row_hash(n, price, wide, day, seen);
    cast(n as text), cast(price as text), cast(day as text), cast(seen as text);
    cast(price as integer), cast(ratio * 5 as integer), cast(price as numeric(6, 1)); cast(ratio as numeric);
    cast(digits as integer), cast(digits || '.5' as numeric(9, 2)), cast(digits as float8);
    cast(stamp as date), cast(cast(seen as text) as timestamp); cast(name as varchar(3));
    try_cast(name as integer), try_cast(digits as smallint); try_cast(stamp as date);
    abs(n), abs(price); sign(n); mod(n, 3), mod(price, 0.3); div(price, 0.3); ceil(price), ceiling(ratio), floor(price);
    round(price), round(price, 1), round(ratio * 5); round(ratio, 1); trunc(price), trunc(price, 1), trunc(ratio * 5);
    trim_scale(price); width_bucket(price, 0, 10, 4); sqrt(id); exp(ratio); ln(id); log(id), log10(id);
    power(ratio, 2), pow(id, 3); sin(ratio), cos(ratio), tan(ratio); asin(ratio), acos(ratio);
    atan(ratio), atan2(ratio, id); degrees(ratio), radians(ratio), pi();
    length(wide), char_length(name), character_length(name); octet_length(wide), bit_length(wide); upper(name), lower(wide);
    initcap(name); ltrim(name), rtrim(name), btrim(name); ltrim(name, ' G'), rtrim(name, ' 7'), btrim(name, ' d');
    ltrim_blanks(name), rtrim_blanks(name), ltrim_blanks_ext(name), rtrim_blanks_ext(name);
    substr(name, 3), substr(name, n, 8), substring(name, 2, 3); left(name, n), right(name, n);
    lpad(digits, 6, '0'), rpad(name, 4), lpad(name, n); repeat(digits, n); reverse(name);
    strpos(name, 'e'), strpos(name, ''), index(name, 'u'); starts_with(name, 'Gr');
    replace(name, 'u', 'oo'), replace_substr(name, ' ', ''); translate(name, 'üu ', 'U.');
    split_part(name, ' ', 2); split_part(name, ' ', -1); word(name, 2), word_ext(name, 1, ','); ascii(name), chr(id + 200);
    md5(wide); regexp_like(name, '^g.*[0-9]', 'i'); regexp_replace(name, '[a-z]+', '<>', 'g');
    regexp_substr(name, '[a-z]+'), substring(name from '([a-z])[ ,]'); match_pattern(name, 'X*9?');
    is_valid_int(digits), is_valid_decimal(name), is_valid_double(digits || 'e2'), is_valid_real(digits || '.');
    is_valid_date(stamp, 'YYYYMMDD'), is_valid_time(digits, 'HH24MI'), is_valid_datetime(stamp, 'YYYYDDMM');
    to_decimal(digits || ',5-', ',', '.', 2); sap_date(stamp); sap_time('1230' || right(digits, 2));
    alpha_in(digits, 6), alpha_out(digits), alpha_out(name);
    day + n, day - date '2000-01-01'; seen + interval '1 month 1 day 1 second', seen - n * interval '1 day';
    add_months(day, n), add_months(seen, 1); last_date(day); date_diff(day, seen, 'D'), date_diff(day, seen, 'MM');
    year(day), quarter(day), month(day), day_in_month(day), day_in_year(day), day_in_week(day);
    extract(week from day), extract(epoch from seen), extract(second from seen), date_part('hour', seen);
    date_trunc('month', seen), date_trunc('week', seen), date_trunc('minute', seen), date(seen);
    make_date(2020, id, 28); make_time(id, 30, 0); make_timestamp(2020, id, 1, 2, 3, 4.5); extract(day from age(seen, day));
    timezone('Europe/Berlin', seen); to_char(seen, 'DD.MM.YYYY HH24:MI:SS.MS'), to_char(day, 'Dy FMDD Mon IW');
    to_char(price, '9,990.99'), to_char(n, 'FM000'); to_date(stamp, 'YYYYMMDD'), to_date(id || '.2.2020', 'DD.MM.YYYY');
    to_timestamp(stamp || ' 10:30', 'YYYYMMDD HH24:MI'); to_timestamp(n * 86400.5);
    row_number() over (order by name), rank() over (order by n), dense_rank() over (order by n desc);
    percent_rank() over (order by n), cume_dist() over (order by n), ntile(2) over (order by id);
    lag(name) over (order by id), lead(n, 1, 9) over (order by id), first_value(n) over (order by id);
    last_value(n) over (order by id), nth_value(n, 2) over (order by id); sum(price) over (order by id);
    gen_row_num() > 0, gen_row_num_by_group(id)";

const QUERIES: &str = "select count(n), sum(price), avg(n), min(name), max(name), any_value(id * 0) from sample;
    select string_agg(name, ',' order by id) from sample; select bool_and(n > 0), bool_or(n > 0), every(n < 9) from sample;
    select variance(n), var_samp(n), var_pop(n), stddev(n), stddev_samp(n), stddev_pop(n) from sample;
    select percentile_cont(0.5) within group (order by n), percentile_disc(0.5) within group (order by n) from sample;
    select mode() within group (order by n * 0) from sample;
    select n > 0, grouping(n > 0), count(*) from sample group by rollup (n > 0);
    select distinct upper(name) = name from sample; select id from sample order by name desc limit 2;
    select a.id, b.id from sample a left join sample b on a.name = b.wide;
    select a.id, b.id from sample a full join sample b on a.id = b.n;
    select name from sample union select rtrim(name) from sample except select wide from sample;
    select id, (select max(b.n) from sample b where b.id < a.id) from sample a where id not in (select n from sample where n > 0);
    select * from (with recursive r (x) as (select 1 union all select x + 1 from r where x < 150) select count(*) from r) s";

fn queries() -> impl Iterator<Item = (String, String)> {
    let listed = |all: &'static str| all.split(';').map(str::trim);
    let expressions =
        listed(EXPRESSIONS).map(|list| (format!("function: {list}"), format!("select id, {list} from sample")));
    expressions.chain(listed(QUERIES).map(|query| (format!("query: {query}"), query.into())))
}

fn bound(query: &str) -> Result<Plan> {
    let sql = SqlText { text: format!("{SAMPLE} {query}"), span: None };
    Binder::new(&EmptyProject::default(), None, 0).step("sample", &sql, None, None).map(rules::simplify)
}

pub fn checks(database: &dyn Database, datastores: &Datastores) -> Vec<Check> {
    let executor = Executor::without_progress(datastores, DEFAULT_MEMORY_LIMIT);
    let check = |query: &str| {
        let plan = bound(query)?;
        if let Err(declined) = sql::query(database.dialect(), &plan) {
            return Ok(Finding::Skipped(format!("downflow computes it, since {}", declined.reason)));
        }
        let in_engine = place::for_reading(plan.clone(), datastores, false)?;
        let expected = executor.prepare(&in_engine).and_then(|()| executor.collect(&in_engine.root))?;
        let columns = plan.columns();
        compare(&lines(&database.rows_of(&plan)?, &columns), &lines(&expected, &columns))?;
        Ok(Finding::Passed(String::new()))
    };
    queries().map(|(name, query)| Check::of(name, check(&query))).collect()
}

#[test]
fn every_function_is_tried() {
    let of_the_clock = ["now", "sysdate", "systime", "current_date", "current_timestamp", "localtimestamp"];
    let is_tried = |name: &str| [EXPRESSIONS, QUERIES].iter().any(|all| all.contains(&format!(" {name}(")));
    let untried: Vec<_> =
        crate::plan::bind::function_names().filter(|name| !is_tried(name) && !of_the_clock.contains(name)).collect();
    assert_eq!(untried, [""; 0]);
}
