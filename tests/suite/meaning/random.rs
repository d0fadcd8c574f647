//! Random queries over the awkward tables. `DOWNFLOW_TEST_SEEDS=100..2000` tries others than the usual ones.

use std::ops::Range;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::cases::Case;
use super::places::filled;
use crate::support::Db;

/// In a template, `#` and one of these letters stands for an expression: an integer, a decimal, text, a boolean, a
/// date or a timestamp. `#x` is one random type throughout its template.
const TYPES: [char; 6] = ['i', 'n', 't', 'b', 'd', 's'];

fn constants(ty: char) -> &'static [&'static str] {
    match ty {
        'i' => &["0", "1", "2", "(-3)", "5", "cast(null as int)"],
        'n' => &["0.00", "1.5", "(-2.50)", "0.125", "10.0", "cast(null as numeric(5,1))"],
        't' => &["'a'", "'A'", "'a '", "''", "'é'", "'b'", "'%'", "' '", "'10'", "cast(null as text)"],
        'b' => &["(1 = 1)", "(1 = 0)", "cast(null as boolean)"],
        'd' => &["date '2020-02-29'", "date '2021-01-03'", "cast(null as date)"],
        _ => &["timestamp '2020-02-29 00:00:00'", "timestamp '2019-12-31 23:59:59.5'"],
    }
}

#[rustfmt::skip]
fn templates(ty: char) -> &'static [&'static str] {
    match ty {
        'i' => &[
            "(#i + #i)", "(#i - #i)", "(#i % 100 * (#i % 100))", "(#i / nullif(#i, 0))", "(#i % nullif(#i, 0))",
            "(- #i)", "abs(#i)", "length(#t)", "strpos(#t, #t)", "cast(#n as int)", "(#d - #d)", "cast(#b as int)",
            "cast(extract(dow from #d) as int)", "cast(extract(week from #s) as int)", "ascii(#t)",
        ],
        'n' => &[
            "(#n + #n)", "(#n - #i)", "(#n * #n)", "round(#n, 1)", "trunc(#n)", "floor(#n)", "ceil(#n)", "abs(#n)",
            "(- #n)", "cast(#i as numeric(14,2))", "round(#n / 7, 4)", "(#n % 1.5)", "sign(#n)", "round(#n, -1)",
            "extract(second from #s)",
        ],
        't' => &[
            "(#t || #t)", "upper(#t)", "lower(#t)", "substr(#t, cast(#i % 4 as int), 2)", "left(#t, cast(#i % 4 as int))",
            "right(#t, 2)", "trim(#t)", "rtrim(#t, 'a ')", "replace(#t, #t, #t)", "cast(#x as text)", "concat(#t, #x)",
            "lpad(#t, 4, #t)", "reverse(#t)", "split_part(#t, #t, 2)", "cast(#t as varchar(2))", "concat_ws('-', #t, #i)",
            "to_char(#d, 'YYYY-MM')", "regexp_replace(#t, '[a-z]', '_', 'g')", "translate(#t, 'aé', 'x')",
        ],
        'b' => &[
            "(#x = #x)", "(#x < #x)", "(#x >= #x)", "(#x <> #x)", "(#x is null)", "(#x is distinct from #x)",
            "(#x in (#x, #x))", "(#x not between #x and #x)", "(#b and #b)", "(#b or #b)", "(not #b)", "(#b is not true)",
            "(#t like 'a%')", "(#t ilike '_')", "(#t ~ '^[a-z]')", "(#i = #n)", "(#d <= #s)", "starts_with(#t, #t)",
        ],
        'd' => &[
            "(#d + cast(#i % 40 as int))", "cast(#s as date)", "cast(date_trunc('week', #s) as date)",
            "cast(#d - interval '1 year' as date)",
        ],
        _ => &["(#d + interval '1 month')", "(#s - interval '36 hours')", "date_trunc('hour', #s)", "cast(#d as timestamp)"],
    }
}

const OF_ANY_TYPE: [&str; 6] = [
    "coalesce(#x, #x)",
    "nullif(#x, #x)",
    "case when #b then #x else #x end",
    "case when #b then #x when #b then #x end",
    "greatest(#x, #x)",
    "least(#x, #x, #x)",
];

type Columns = Vec<(String, char)>;

struct Generator {
    random: StdRng,
    aliases: usize,
}

impl Generator {
    fn below(&mut self, count: usize) -> usize {
        self.random.random_range(0..count)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn fill(&mut self, template: &str, any: char, columns: &Columns, depth: usize) -> String {
        let mut pieces = template.split('#');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let ty = piece.chars().next().unwrap();
            text += &self.expr(if ty == 'x' { any } else { ty }, columns, depth);
            text += &piece[1..];
        }
        text
    }

    fn expr(&mut self, ty: char, columns: &Columns, depth: usize) -> String {
        let fitting = columns.iter().filter(|column| column.1 == ty).collect_vec();
        match if depth == 0 { self.below(5) } else { self.below(20) } {
            1..=4 if !fitting.is_empty() => self.pick(&fitting).0.clone(),
            0..=4 if ty == 't' => format!("cast({} as text)", self.pick(constants(ty))),
            0..=4 => self.pick(constants(ty)).into(),
            5..=7 => {
                let template = self.pick(&OF_ANY_TYPE);
                self.fill(template, ty, columns, depth - 1)
            }
            8 => self.subquery(ty, columns),
            _ => {
                let template = self.pick(templates(ty));
                let any = self.pick(&TYPES);
                self.fill(template, any, columns, depth - 1)
            }
        }
    }

    /// An equality of two columns, where the sides have a type in common.
    fn link(&mut self, left: &Columns, right: &Columns) -> String {
        let pairs = left.iter().cartesian_product(right).filter(|(left, right)| left.1 == right.1).collect_vec();
        if pairs.is_empty() {
            return "1 = 1".into();
        }
        let ((left, _), (right, _)) = self.pick(&pairs);
        format!("{left} {} {right}", self.pick(&["=", "=", "=", "=", "<", "is not distinct from"]))
    }

    fn subquery(&mut self, ty: char, outer: &Columns) -> String {
        let depth = self.below(4) / 3;
        let (from, inner) = self.table(depth);
        let condition = if self.below(3) > 0 { self.link(outer, &inner) } else { self.expr('b', &inner, 1) };
        let rest = format!("from {from} where {condition}");
        let any = self.pick(&TYPES);
        let value = self.expr(any, outer, 0);
        let own = self.expr(any, &inner, 0);
        let column = self.pick(&inner).0;
        match (ty, self.below(3)) {
            ('b', 0) => format!("exists (select 1 {rest})"),
            ('b', _) => format!("({value} {} (select {own} {rest}))", self.pick(&["in", "not in", "> all", "<= any"])),
            ('i', 0) => format!("(select count({column}) {rest})"),
            (_, 1) => format!("(select {} {rest} order by 1 desc limit 1)", self.expr(ty, &inner, 0)),
            _ => format!("(select max({}) {rest})", self.expr(ty, &inner, 0)),
        }
    }

    fn types(&mut self) -> Vec<char> {
        (0..2 + self.below(3)).map(|_| self.pick(&['i', 'i', 't', 't', 'n', 'n', 'b', 'd', 's'])).collect()
    }

    fn table(&mut self, depth: usize) -> (String, Columns) {
        self.aliases += 1;
        let alias = format!("r{}", self.aliases);
        let stored = |list: &str| -> Columns {
            list.split(' ').map(|column| (column[2..].to_owned(), column.chars().next().unwrap())).collect()
        };
        let (source, columns) = match self.below(if depth == 0 { 2 } else { 4 }) {
            0 => ("item".into(), stored("i:id i:n n:price t:name t:name d:day s:seen")),
            1 => ("tag".into(), stored("i:id i:item_id n:cost t:label d:day")),
            _ => {
                let types = self.types();
                let columns = types.iter().enumerate().map(|(position, ty)| (format!("c{position}"), *ty)).collect();
                (format!("({})", self.query(&types, depth - 1)), columns)
            }
        };
        (format!("{source} {alias}"), columns.into_iter().map(|(name, ty)| (format!("{alias}.{name}"), ty)).collect())
    }

    fn from(&mut self, depth: usize) -> (String, Columns) {
        let (mut from, mut columns) = self.table(depth);
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            let (right, added) = self.table(depth);
            let kind = self.pick(&["inner", "left", "left", "right", "full"]);
            let mut on = self.link(&columns, &added);
            columns.extend(added);
            let extra = if self.below(3) == 0 { self.expr('b', &columns, 1) } else { String::new() };
            // A subquery over both sides of a full join is refused outside a database.
            let is_refused = kind == "full" && extra.contains("select");
            if !extra.is_empty() && !is_refused {
                on += &format!(" and {extra}");
            }
            from += &format!(" {kind} join {right} on {on}");
        }
        if self.below(2) == 0 {
            from += &format!(" where {}", self.expr('b', &columns, 2));
        }
        (from, columns)
    }

    fn total(&mut self, ty: char, columns: &Columns, allows_distinct: bool) -> String {
        let template = match ty {
            'i' if allows_distinct => {
                self.pick(&["count(distinct #x)", "cast(sum(distinct #i) as bigint)", "count(*)"])
            }
            'i' => self.pick(&["count(#x)", "min(#i)", "count(*) filter (where #b)"]),
            'n' => self.pick(&["sum(#n)", "max(#n)", "min(#n)"]),
            'b' => self.pick(&["bool_and(#b)", "bool_or(#b)"]),
            _ => self.pick(&["min(#x)", "max(#x)"]),
        };
        let any = if ty == 'i' { self.pick(&TYPES) } else { ty };
        self.fill(template, any, columns, 1)
    }

    /// Only calls whose value no tie can change.
    fn windowed(&mut self, ty: char, columns: &Columns) -> String {
        let partition = self.pick(columns).0;
        let key = self.pick(columns).0;
        let order = format!("order by {key} {}", self.pick(&["", "desc", "nulls first", "desc nulls last"]));
        let spec = self.pick(&[format!("partition by {partition} {order}"), order, format!("partition by {key}")]);
        match (ty, self.below(2)) {
            ('i', 0) => format!("{}() over ({spec})", self.pick(&["rank", "dense_rank"])),
            _ => format!("{} over ({spec})", self.total(ty, columns, false)),
        }
    }

    fn query(&mut self, types: &[char], depth: usize) -> String {
        if depth > 0 && self.below(5) == 0 {
            let operator = self.pick(&["union", "union all", "intersect", "except", "intersect all", "except all"]);
            return format!("({}) {operator} ({})", self.query(types, depth - 1), self.query(types, depth - 1));
        }
        let (mut rest, columns) = self.from(depth);
        let shape = self.below(8);
        let keys = self.below(3).min(types.len());
        let item = |(position, ty): (usize, &char)| match shape {
            0 | 1 if position >= keys => {
                let allows_distinct = self.below(2) == 0;
                self.total(*ty, &columns, allows_distinct)
            }
            0 | 1 => self.expr(*ty, &columns, 1),
            2 if position >= keys => self.windowed(*ty, &columns),
            _ => self.expr(*ty, &columns, 2),
        };
        let items = types.iter().enumerate().map(item).collect_vec();
        if shape < 2 && keys > 0 {
            // PostgreSQL's own answer is wrong where it folds a key of a grouping set into a constant.
            let has_sets = items[..keys].iter().all(|key| columns.iter().any(|(column, _)| column == key));
            let kind = self.pick(&["", "", "rollup", "cube"]);
            rest += &format!(" group by {}({})", if has_sets { kind } else { "" }, (1..=keys).join(", "));
        }
        if shape == 0 {
            rest += &format!(" having {} > 1", self.total('i', &columns, false));
        }
        if self.below(5) == 0 {
            let keys =
                (1..=types.len()).map(|key| format!("{key} {}", self.pick(&["", "desc", "nulls first"]))).join(", ");
            rest += &format!(" order by {keys} limit 5 offset {}", self.below(2));
        }
        let list = items.iter().enumerate().map(|(position, item)| format!("{item} as c{position}")).join(", ");
        format!("select {}{list} from {rest}", if shape == 3 { "distinct " } else { "" })
    }
}

/// The `usual` ones, unless `DOWNFLOW_TEST_SEEDS` names others.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("DOWNFLOW_TEST_SEEDS") else { return usual };
    let (first, end) = seeds.split("..").map(|seed| seed.parse().unwrap()).collect_tuple().unwrap();
    first..end
}

/// Leaves out the few that PostgreSQL refuses, such as a full join without an equality.
pub fn cases() -> Vec<Case> {
    let seeds = seeds(0..50);
    let case = |seed| {
        let mut generator = Generator { random: StdRng::seed_from_u64(seed), aliases: 0 };
        let types = generator.types();
        Case { declined: None, ..Case::new(format!("seed_{seed}"), generator.query(&types, seed as usize % 2)) }
    };
    let reference = filled(Db::reference());
    let cases = seeds.clone().map(case).filter(|case| reference.try_rows(&case.sql).is_ok()).collect_vec();
    assert!(cases.len() * 2 > seeds.count(), "PostgreSQL refuses most of the queries");
    cases
}
