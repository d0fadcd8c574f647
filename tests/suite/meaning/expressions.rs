//! Random constants, casts, operators and date arithmetic, each compared with PostgreSQL's own answer.
//! `DOWNFLOW_TEST_SEEDS=100..200` tries others than the usual ones.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::cases::Case;
use super::places::filled;
use super::random::seeds;
use crate::support::Db;

const EXPRESSIONS_IN_A_QUERY: usize = 12;

/// `<name>` stands for one of that rule's choices. Nothing is put in brackets, so that precedence decides.
#[rustfmt::skip]
fn choices(rule: &str) -> &'static [&'static str] {
    match rule {
        "arithmetic" => &["<number> <+> <number> <+> <number>", "<number> <+> <number> <+> <number> <+> <number>"],
        "+" => &["+", "-", "*", "/", "%", "^"],
        "number" => &["<digit>", "<digit>", "id", "n", "- <number>", "+ <number>", "@ <number>", "<number>::bigint", "1.5::int"],
        "digit" => &["1", "2", "3"],

        "logic" => &["<test>", "<test> <and> <test>", "<test> <and> <test> <and> <test>", "<test> <is>", "<test> || 'x'"],
        "and" => &["and", "or", "=", "<>", "is distinct from", "is not distinct from"],
        "is" => &["is null", "isnull", "notnull", "is not true", "is false", "is unknown", "in (true, null)", "between false and ok"],
        "test" => &[
            "(ok and true)", "null", "not <test>", "<test> <is>", "n <compare> <number>", "n>-1", "n<>-5", "<text> <match> <text>",
            "n between <number> and <number> + 4", "n + 1 not in (6, <number>)", "exists (select 1 from tag where tag.id = n)",
        ],
        "compare" => &["=", "<", ">=", "!="],
        "match" => &["like", "not like", "ilike", "~", "!~*", "~~", "!~~", "^@", "=", "<"],
        "text" => &["name", "'a'", "'A'", "'_'", "<text> || <text>", "'' || <digit> + 9", "n::text collate \"C\""],

        "interval" => &[
            "interval '<amount> <unit>'", "interval '<amount> <unit> <amount> <unit>'", "interval '@ <amount> <unit> ago'",
            "interval '<whole> <clock>'", "interval '<amount> <unit> <clock>'", "interval '<clock>'", "interval '<amount>'",
            "interval '<sign><digit>-<digit> <whole> <clock>'", "interval '<amount>' <fields>", "interval '<clock>' <fields>",
            "interval '<whole> <amount>' <fields>", "interval '<whole> <clock>' <fields>", "interval '<amount> <unit>' <fields>",
            "'<amount>'::interval <fields>", "interval(<places>) '<clock>'", "interval 'P<whole>M<amount>DT<amount>H'",
            "interval '<sign><digit>-<digit>' <fields>", "interval '<digit>d<digit>h'",
        ],
        "sign" => &["", "", "-", "+"],
        "whole" => &["<sign><digit>", "<sign><digit>7", "0"],
        "amount" => &["<whole>", "<whole>", "<whole>.5", "<whole>.<digit><digit>", ".7", "<whole>.0000005", "<whole>.375"],
        "unit" => &["years", "mon", "months", "week", "days", "D", "hours", "min", "m", "seconds", "ms", "us", "decades"],
        "clock" => &["<sign><digit>:<digit>0", "<sign>02:03:04", "<sign>100:00:59.5", "<sign>1:02.25", "<sign>0:0:1.2345675"],
        "fields" => &[
            "year", "month", "day", "hour", "minute", "second", "second(<places>)", "year to month", "day to hour",
            "day to minute", "day to second(<places>)", "hour to minute", "hour to second", "minute to second",
        ],
        "places" => &["0", "1", "3", "5"],

        "intervals" => &[
            "<interval>", "<interval>", "<interval> <plus> <interval>", "- <interval> * <factor>", "<interval> / <factor>",
            "<interval> * n", "<interval> <compare> <interval>", "extract(<part> from <interval>)", "(<interval>)::time",
            "<moment> - <moment>", "age(<moment>, <moment>)", "time '23:30' <plus> <interval>",
        ],
        "plus" => &["+", "-"],
        "factor" => &["<digit>", "7", "0.3", "-1.75"],
        "part" => &["year", "month", "day", "hour", "minute", "second", "milliseconds", "epoch"],

        "dates" => &[
            "<moment> <plus> <interval>", "<moment> <plus> <interval> <plus> <interval>", "<date> <plus> <interval>",
            "<date> <plus> n", "<date> - <date>", "<moment> <plus> n * interval '<whole> <unit>'", "<date> <compare> <moment>",
            "(<moment> <plus> <interval>)::timestamp(0)", "(<moment> - interval '30 years 0.0005 s')::timestamp(3)",
            "timestamp(<places>) '<stamp>'", "timestamptz(<places>) '<stamp><offset>'", "time(<places>) '<stamp>'",
            "extract(<date part> from <moment>)", "date_part('<date part>', <date>)", "date_trunc('<period>', <moment>)",
            "<date> + time '10:00:00.5'", "'<stamp><offset>'::<time type>",
        ],
        "date" => &["day", "day", "date '<day>'", "seen::date"],
        "moment" => &["seen", "seen", "timestamp '<stamp>'", "day::timestamp"],
        "day" => &["1999-12-31", "2000-01-01", "2024-03-31", "2024-10-27", "1960-02-29", "2150-07-01", "20240701"],
        "stamp" => &["<day> 02:30", "<day> 23:59:59.5", "<day>T00:00:00.0005", "<day> 12:00:00.1234565", "<day> 24:00:00"],
        "offset" => &["", "Z", "+02", "-03:30", " +0545"],
        "time type" => &["date", "timestamp", "timestamptz", "timestamp(0)"],
        "date part" => &["<part>", "quarter", "week", "dow", "isodow", "doy", "isoyear", "decade", "century"],
        "period" => &["year", "quarter", "month", "week", "day", "hour", "second", "milliseconds"],

        "zones" => &[
            "<moment> at time zone '<zone>'", "<moment>::timestamptz at time zone '<zone>'", "<date> at time zone '<zone>'",
            "<moment> at time zone '<zone>' at time zone '<zone>' + interval '1 day'",
        ],
        "zone" => &[
            "UTC", "CET", "cest", "EET", "WET", "MET", "EST", "PST", "IST", "Europe/Berlin", "america/new_york",
            "Australia/Lord_Howe", "Etc/GMT+5", "UTC+3", "+02", "-05:30", "GMT-1",
        ],

        "casts" => &[
            "<constant>", "<value>::<type>", "<value>::<type>::<type>", "<type> '<spelled>'", "'<spelled>'::<type>",
            "<value>::<type> <exact> <value>::<type>", "-<value>::<type>", "<value>::<type> <compare> <value>",
        ],
        "exact" => &["+", "-", "*"],
        "value" => &["<constant>", "n", "price", "ratio", "(n > 0)", "code", "big"],
        "constant" => &[
            "2.5", "3.50", "0.5", ".125", "1e3", "1.5e-2", "5.", "007", "2147483648", "9223372036854775808", "true",
            r"E'a\tb\x41\101\u00e9'", r"U&'\00e9\+01F600'", "$$it's$$", r"'a\b'", "'a'\n'b'", "char 'abc '",
        ],
        "spelled" => &[" 12 ", "-0", "+7", "1.50", "-2.5", "1e2", ".5", "t", "no", "abc "],
        "type" => &["smallint", "int", "bigint", "numeric", "numeric(6,1)", "float8", "text", "varchar(2)", "char(3)", "boolean"],
        _ => panic!("there is no rule <{rule}>"),
    }
}

fn expand(template: &str, random: &mut StdRng) -> String {
    let is_name = |name: &str| name == "+" || name.starts_with(char::is_alphabetic);
    let mut pieces = template.split('<');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        match piece.split_once('>').filter(|(name, _)| is_name(name)) {
            Some((rule, rest)) => {
                let choices = choices(rule);
                text += &expand(choices[random.random_range(0..choices.len())], random);
                text += rest;
            }
            None => text += &format!("<{piece}"),
        }
    }
    text
}

/// Each query holds several expressions of one kind. Those that PostgreSQL refuses are left out.
pub fn cases() -> Vec<Case> {
    let reference = filled(Db::reference());
    let query = |expressions: &[String]| format!("select id, {} from item", expressions.join(", "));
    let kinds = ["arithmetic", "logic", "intervals", "dates", "zones", "casts"];
    let case = |(seed, kind): (u64, &str)| {
        let mut random = StdRng::seed_from_u64(seed);
        let drawn = (0..50 * EXPRESSIONS_IN_A_QUERY).map(|_| expand(&format!("<{kind}>"), &mut random));
        let valid = drawn.filter(|expression| reference.try_rows(&query(std::slice::from_ref(expression))).is_ok());
        let expressions = valid.take(EXPRESSIONS_IN_A_QUERY).collect_vec();
        assert_eq!(expressions.len(), EXPRESSIONS_IN_A_QUERY, "PostgreSQL refuses most {kind}");
        Case { declined: None, ..Case::new(format!("{kind}_{seed}"), query(&expressions)) }
    };
    seeds(0..6).cartesian_product(kinds).map(case).collect()
}
