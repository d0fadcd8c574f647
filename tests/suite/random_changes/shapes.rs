//! The queries that the deltas are tried on. Each gives `id`, which is its key, `version` and `v`.

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub sql: &'static str,
    pub is_native: bool,
    /// Where ties allow several answers: a query for the rows of them all. Every answer has the same values of `v`.
    pub any_of: Option<&'static str>,
}

const fn exact(name: &'static str, sql: &'static str) -> Shape {
    Shape { name, sql, is_native: false, any_of: None }
}

const fn tied(name: &'static str, sql: &'static str, any_of: &'static str) -> Shape {
    Shape { any_of: Some(any_of), ..exact(name, sql) }
}

/// Every delta can take its shortcut here.
pub const MAPPED: Shape =
    exact("mapped", "select id, version, scaled + src.bonus(qty) as v from src.goods where qty < 8");

/// The same for SQLite, which stores no functions.
pub const MAPPED_WITHOUT_FUNCTION: Shape =
    exact("mapped", "select id, version, scaled as v from src.goods where qty < 8");

/// The definitions that make these rows are in the database.
pub const INDIRECT: [Shape; 2] = [
    exact("viewed", "select id, version, v from src.offered"),
    Shape { is_native: true, ..exact("native", "select id, version, v from offered") },
];

/// A row here is not simply one row of the table under its own key.
pub const DEPENDENT: [Shape; 11] = [
    exact("running", "select id, version, sum(qty) over (order by id) as v from src.goods"),
    exact("neighbour", "select a.id, a.version, b.qty as v from src.goods a join src.goods b on b.id = a.id - 1"),
    exact("scalar", "select id, version, qty - (select max(qty) from src.goods) as v from src.goods"),
    exact(
        "existing",
        "select id, version, qty as v from src.goods g where exists (select 1 from src.shelf s where s.id = g.shelf and s.size > 4)",
    ),
    exact("joined", "select g.id, g.version, s.size as v from src.goods g left join src.shelf s on s.id = g.shelf"),
    exact("summed", "select shelf as id, max(version) as version, sum(qty) as v from src.goods group by shelf"),
    exact("shifted", "select id + 1 as id, version, qty as v from src.goods"),
    exact("united", "select id, version, qty as v from src.goods union all select -1 - id, 0, size from src.shelf"),
    tied(
        "fullest",
        "select id, version, shelf as v from (select id, version, shelf, row_number() over (partition by shelf order by qty desc) as n from src.goods) x where n = 1",
        "select id, version, shelf from (select id, version, shelf, rank() over (partition by shelf order by qty desc) as n from src.goods) x where n = 1",
    ),
    tied(
        "numbered",
        "select id, version, row_number() over (order by shelf) as v from src.goods",
        "select g.id, g.version, x.n from src.goods g join (select shelf, row_number() over (order by shelf) as n from src.goods) x on x.shelf = g.shelf",
    ),
    tied(
        "limited",
        "select id, version, shelf as v from src.goods order by shelf limit 7",
        "select id, version, shelf from src.goods",
    ),
];
