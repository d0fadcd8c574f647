//! What one file's values show of each column: its type, and how its numbers and dates are spelled.
//! Where the values leave that open, nothing is guessed.

use chrono::Datelike;
use itertools::Itertools;

use super::FileOptions;
use super::number::{self, Extent};
use super::record::FieldMark;
use super::spelling::{ISO, Spelling, moment};
use crate::error::{Error, Result};
use crate::value::{Type, text, time};

/// The date formats besides year-month-day. A time of day may follow each.
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const UNMISTAKABLE: [&str; 6] = ["%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%d. %B %Y"];
const SHORT_YEARS: [&str; 4] = ["%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%d.%m.%y"];

/// Every database has decimals of this size. If an exponent leads past it, the column is read as floats.
const MOST_DIGITS: usize = 38;
const MOST_PLACES: usize = 30;

/// Whether the text is a date in any of the formats that downflow detects.
pub fn is_date(text: &str) -> bool {
    let mut formats = DAY_FIRST.into_iter().chain(MONTH_FIRST).chain(UNMISTAKABLE).chain(SHORT_YEARS).chain([ISO]);
    formats.any(|format| moment(text, format).is_some())
}

/// Whether a text that can be read as a date is likely to be one, unlike `4711.1.2` or `3-4-5678`. One that lies far
/// from today is, if it is spelled as ISO 8601 has it, has a time, or is at the turn of a year, as open ends are.
fn is_likely(text: &str, written: &time::WrittenTime) -> bool {
    time::date(written.days).is_ok_and(|date| {
        (1700..2300).contains(&date.year()) || [(1, 1), (12, 31)].contains(&(date.month(), date.day()))
    }) || written.time.is_some()
        || time::format_date(written.days).is_ok_and(|iso| iso.eq_ignore_ascii_case(text))
}

fn left_open(example: &str, how: &str, option: &str) -> Error {
    Error::run(format!("{} {how}", text::quoted(example))).hint(format!("set {option} under the datastore's `tables:`"))
}

fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

/// What a column's numbers are if `mark` is taken as their decimal mark.
struct Reading {
    mark: char,
    /// Whether all numbers so far can be read with this mark.
    is_possible: bool,
    extent: Extent,
    /// A value such as `1.250`, which has thousands only if this reading is the right one.
    doubtful_thousands: Option<String>,
    /// Whether some value, such as `1.250,5`, surely has the other mark between its thousands.
    has_sure_thousands: bool,
}

struct Numbers {
    readings: Vec<Reading>,
    /// Some value is no number under any mark, or has a leading zero or plus sign that a number would lose.
    has_text: bool,
    /// Some value is not written as an integer, or is too big for one.
    needs_decimal: bool,
    has_exponent: bool,
    has_nan_or_infinity: bool,
    /// Set if values that cannot be read are set aside, so that a wrong mark would not fail the load.
    is_tolerant: bool,
}

impl Numbers {
    fn new(options: &FileOptions) -> Numbers {
        let marks = options.decimal.map_or(vec!['.', ','], |mark| vec![mark]);
        let reading = |mark| Reading {
            mark,
            is_possible: true,
            extent: Extent::default(),
            doubtful_thousands: None,
            has_sure_thousands: false,
        };
        Numbers {
            readings: marks.into_iter().map(reading).collect(),
            has_text: false,
            needs_decimal: false,
            has_exponent: false,
            has_nan_or_infinity: false,
            is_tolerant: options.bad_rows.is_some(),
        }
    }

    fn observe(&mut self, text: &str, is_typed: bool) {
        let digits = number::unsigned(text);
        self.has_text |= matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            self.has_text |= digits.is_empty() || text.starts_with('+');
            self.needs_decimal |= digits.len() > 18 && text.parse::<i64>().is_err();
            let extent = Extent { whole_digits: digits.len(), places: 0 };
            self.readings.iter_mut().for_each(|reading| reading.extent.widen(extent));
        } else if let Some(extent) = Extent::of_simple_decimal(digits).filter(|_| !is_typed) {
            self.observe_point(extent);
        } else if text == "NaN" || digits == "Infinity" {
            self.has_nan_or_infinity = true;
        // A column of text may still be read as numbers, so its decimal marks count.
        } else if !self.has_text
            || digits.starts_with(|first: char| first.is_ascii_digit()) && text.contains(['.', ','])
        {
            self.observe_spelling(text, is_typed);
        }
    }

    /// Takes a shortcut for a usual decimal such as `12.50`, whose point cannot separate thousands.
    fn observe_point(&mut self, extent: Extent) {
        if self.readings.iter().all(|reading| reading.mark != '.') {
            self.has_text = true;
            return;
        }
        for reading in &mut self.readings {
            reading.is_possible &= reading.mark == '.';
            reading.extent.widen(extent);
        }
    }

    fn observe_spelling(&mut self, text: &str, is_typed: bool) {
        let plain = |reading: &Reading| number::plain(text, if is_typed { '.' } else { reading.mark });
        let numbers = [self.readings.first().and_then(plain), self.readings.get(1).and_then(plain)];
        if numbers.iter().all(Option::is_none) {
            self.has_text = true;
            return;
        }
        if let (mantissa, Some(exponent)) = number::split_exponent(text) {
            self.has_exponent = true;
            // `1E5` is more often a code than a number.
            self.has_text |= !is_typed && !mantissa.contains(['.', ',']) && !exponent.starts_with(['+', '-']);
        }
        self.needs_decimal |= self.has_exponent || text.ends_with('.');
        for (reading, number) in self.readings.iter_mut().zip(numbers) {
            let Some(number) = number else {
                reading.is_possible = false;
                continue;
            };
            let extent = Extent::of(&number);
            reading.extent.widen(extent);
            self.needs_decimal |= extent.whole_digits > 18 && number.parse::<i64>().is_err();
            let separator = other_mark(reading.mark);
            if is_typed || !text.contains(separator) {
                continue;
            }
            if number::reads_both_ways(text, separator) {
                reading.doubtful_thousands.get_or_insert_with(|| text.into());
            } else {
                reading.has_sure_thousands = true;
            }
        }
    }

    fn possible(&self) -> impl Iterator<Item = &Reading> {
        self.readings.iter().filter(|reading| reading.is_possible)
    }

    /// Once a single mark fits, only the other one is open: it may or may not be trusted to separate thousands.
    fn open_marks(&self) -> &'static [u8] {
        match self.possible().exactly_one() {
            _ if self.readings.len() == 1 => b"",
            Ok(only) if only.mark == '.' => b",",
            Ok(_) => b".",
            Err(_) => b".,",
        }
    }

    /// Returns the reading that the column proves: it has decimals, and only one mark fits them all.
    fn shown(&self) -> Option<&Reading> {
        self.possible().exactly_one().ok().filter(|reading| !self.has_text && reading.extent.places > 0)
    }

    /// Chooses the column's reading. Returns `None` if no mark fits all values, and fails if the mark is in doubt.
    fn reading(&self, locale: &FileLocale) -> Result<Option<&Reading>> {
        let open = |example| left_open(example, "could have decimals or thousands", "`decimal` to \".\" or \",\"");
        let habitual = self.possible().find(|reading| Some(reading.mark) == locale.mark);
        let Some(reading) = habitual.or(self.possible().next()) else {
            let doubtful = self.readings.iter().find_map(|reading| reading.doubtful_thousands.as_deref());
            let is_at_risk = self.is_tolerant && self.readings.len() > 1;
            return doubtful.filter(|_| is_at_risk).map_or(Ok(None), |example| Err(open(example)));
        };
        if self.readings.len() == 1 {
            return Ok(Some(reading));
        }
        let is_only = self.possible().count() == 1;
        if !is_only && habitual.is_none() {
            let doubtful = self.possible().find_map(|reading| reading.doubtful_thousands.as_deref());
            return doubtful.map_or(Ok(Some(reading)), |example| Err(open(example)));
        }
        // One `3,5` that was typed by hand must not make each `1.250` a thousand times as much.
        let is_mark_shown = is_only || locale.shown_mark == Some(reading.mark);
        let are_thousands_likely = reading.mark == locale.delimiters_mark
            || reading.has_sure_thousands
            || locale.marks_with_thousands.contains(&reading.mark);
        match &reading.doubtful_thousands {
            Some(example) if !(is_mark_shown && are_thousands_likely) => Err(open(example)),
            _ => Ok(Some(reading)),
        }
    }

    /// Returns the column's numeric type, or `None` if some value is not a number.
    fn ty(&self, locale: &FileLocale) -> Option<Type> {
        let reading = match self.reading(locale) {
            _ if self.has_text => return None,
            Ok(reading) => reading?,
            Err(_) => return Some(Type::DECIMAL),
        };
        let Extent { whole_digits, places } = reading.extent;
        // Where the point is the decimal mark, `192.168.100.200` is no number.
        if reading.mark == ',' && reading.has_sure_thousands && places == 0 && locale.mark == Some('.') {
            return None;
        }
        let is_vast = self.has_exponent && (places > MOST_PLACES || whole_digits + places > MOST_DIGITS);
        Some(if is_vast || self.has_nan_or_infinity {
            Type::Double
        } else if places > 0 || self.needs_decimal {
            Type::Decimal { precision: None, scale: u16::try_from(places).ok() }
        } else {
            Type::BigInt
        })
    }
}

struct Dates {
    declared_format: Option<String>,
    /// The formats that fit all the values so far.
    formats: Vec<String>,
    /// A value that means different days under two of those formats.
    doubtful: Option<String>,
    has_short_years: bool,
    /// Some value is no date, or more likely a code than one.
    has_code: bool,
    has_time: bool,
    has_zone: bool,
    /// How many more values that are no dates at all may be set aside, and so say nothing of the others' format.
    tolerated: usize,
}

impl Dates {
    fn new(options: &FileOptions) -> Dates {
        let known = DAY_FIRST.into_iter().chain(MONTH_FIRST).chain(UNMISTAKABLE).map(String::from).collect();
        let mut formats: Vec<String> = options.date_format.clone().map_or(known, |format| vec![format]);
        formats.push(ISO.into());
        Dates {
            declared_format: options.date_format.clone(),
            formats,
            doubtful: None,
            has_short_years: options.date_format.is_none(),
            has_code: false,
            has_time: false,
            has_zone: false,
            tolerated: options.bad_rows.as_ref().map_or(0, |bad_rows| bad_rows.limit),
        }
    }

    /// Whether the value is a date in none of the formats that the column could have.
    fn is_stray(&self, text: &str) -> bool {
        match &self.declared_format {
            _ if self.formats.is_empty() || self.formats.iter().any(|format| moment(text, format).is_some()) => false,
            Some(declared) => moment(text, declared).is_none(),
            None => !is_date(text),
        }
    }

    fn observe(&mut self, text: &str, is_typed: bool) {
        if self.tolerated > 0 && !is_typed && self.is_stray(text) {
            self.tolerated -= 1;
            self.has_code = true;
            return;
        }
        let fits = |format: &&str| (text.len() == 8 || !format.contains('.')) && moment(text, format).is_some();
        self.has_short_years = self.has_short_years && SHORT_YEARS.iter().any(fits);
        let mut day = None;
        self.formats.retain(|format| {
            // A typed date fits beside dates of any spelling.
            let format = if is_typed { ISO } else { format };
            // Eight bare digits are a number.
            let Some(written) = moment(text, format).filter(|_| format != ISO || text.contains(['-', '/', '.', 'y']))
            else {
                return false;
            };
            if *day.get_or_insert(written.days) != written.days {
                self.doubtful.get_or_insert_with(|| text.into());
            }
            self.has_code |= !is_typed && self.declared_format.is_none() && !is_likely(text, &written);
            self.has_time |= written.time.is_some();
            self.has_zone |= written.offset.is_some();
            true
        });
    }

    /// Returns the column's date or timestamp type, or `None` if some value is not a date.
    fn ty(&self, are_numbers: bool) -> Option<Type> {
        let are_dates = self.has_short_years || self.formats.iter().any(|format| !are_numbers || format != ISO);
        (are_dates && !self.has_code).then_some(match (self.has_zone, self.has_time) {
            (true, _) => Type::TimestampTz,
            (_, true) => Type::Timestamp,
            _ => Type::Date,
        })
    }

    fn is_day_first(&self) -> Option<bool> {
        let format = self.formats.iter().exactly_one().ok()?.as_str();
        (DAY_FIRST.contains(&format) || MONTH_FIRST.contains(&format)).then(|| DAY_FIRST.contains(&format))
    }

    fn format(&self, example: &str, locale: &FileLocale) -> Result<String> {
        if let Some(declared) = self.declared_format.as_ref().filter(|_| self.doubtful.is_some()) {
            return Ok(declared.clone());
        }
        let follows_habit = |format: &&String| locale.is_day_first == Some(format.starts_with("%d"));
        match (&self.formats[..], &self.doubtful) {
            ([], _) if self.has_short_years => {
                Err(left_open(example, "has a year of two digits", "`date_format`, such as \"%d/%m/%y\","))
            }
            ([], _) => Ok(ISO.into()),
            ([only], _) | ([only, ..], None) => Ok(only.clone()),
            (several, Some(doubtful)) => several.iter().find(follows_habit).cloned().ok_or_else(|| {
                left_open(doubtful, "could start with the day or the month", "`date_format`, such as \"%d/%m/%Y\",")
            }),
        }
    }
}

/// The file's conventions for numbers and dates, as its unambiguous columns show them.
struct FileLocale {
    /// The decimal mark to assume for a column that allows both.
    mark: Option<char>,
    /// The mark that is shared by all the columns that allow only one, if they agree.
    shown_mark: Option<char>,
    /// The mark that usually goes with the file's delimiter.
    delimiters_mark: char,
    marks_with_thousands: Vec<char>,
    is_day_first: Option<bool>,
}

impl FileLocale {
    fn of(columns: &[Evidence], delimiter: Option<u8>, options: &FileOptions) -> FileLocale {
        let shown = columns.iter().filter_map(|column| column.numbers.shown()).collect_vec();
        let shown_mark = shown.iter().map(|reading| reading.mark).all_equal_value().ok();
        let has_semicolons = delimiter == Some(b';');
        let likely_mark = shown_mark.filter(|mark| Some(*mark) != delimiter.map(char::from));
        let with_thousands = shown.iter().filter(|reading| reading.has_sure_thousands);
        FileLocale {
            mark: options.decimal.or(likely_mark).or((!has_semicolons).then_some('.')),
            shown_mark,
            delimiters_mark: if has_semicolons { ',' } else { '.' },
            marks_with_thousands: with_thousands.map(|reading| reading.mark).collect(),
            is_day_first: columns.iter().filter_map(|column| column.dates.is_day_first()).all_equal_value().ok(),
        }
    }
}

/// The types and spellings that a column's values so far still allow.
pub struct Evidence {
    example: Option<String>,
    numbers: Numbers,
    dates: Dates,
    may_be_bool: bool,
    may_be_time: bool,
}

impl Evidence {
    pub fn new(options: &FileOptions) -> Evidence {
        let numbers = Numbers::new(options);
        Evidence { example: None, numbers, dates: Dates::new(options), may_be_bool: true, may_be_time: true }
    }

    /// Whether every other type is ruled out. Further values can then only show a decimal mark.
    fn is_only_text(&self) -> bool {
        let may_be_date = !self.dates.formats.is_empty() || self.dates.has_short_years;
        self.numbers.has_text && !may_be_date && !self.may_be_bool && !self.may_be_time
    }

    pub fn observe(&mut self, text: &str, mark: FieldMark) {
        let text = text.trim_ascii();
        if text.is_empty() || mark == FieldMark::Broken {
            return;
        }
        if self.is_only_text() && !text.bytes().any(|byte| matches!(byte, b'.' | b',')) {
            return;
        }
        self.example.get_or_insert_with(|| text.into());
        self.numbers.has_text |= mark == FieldMark::Text;
        self.may_be_bool &= mark != FieldMark::Text;
        self.may_be_bool &= text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        self.may_be_time = self.may_be_time && time::parse_time(text).is_some();
        self.numbers.observe(&number::with_leading_minus(text), mark == FieldMark::Typed);
        self.dates.observe(text, mark == FieldMark::Typed);
    }

    fn finding(&self, locale: &FileLocale) -> Finding {
        let usual = if self.numbers.is_tolerant { locale.mark.unwrap_or(locale.delimiters_mark) } else { '.' };
        let mark = self.numbers.reading(locale).map(|reading| reading.map_or(usual, |reading| reading.mark));
        let open_marks = self.numbers.open_marks();
        let is_date_format_open = self.dates.formats.len() > 1;
        let Some(example) = &self.example else {
            let date_format = Ok(self.dates.declared_format.clone().unwrap_or(ISO.into()));
            return Finding { ty: None, mark, date_format, open_marks, is_date_format_open };
        };
        let number = self.numbers.ty(locale);
        let ty = self.may_be_bool.then_some(Type::Bool).or(self.dates.ty(number.is_some())).or(number);
        let ty = ty.unwrap_or(if self.may_be_time { Type::Time } else { Type::TEXT });
        Finding { ty: Some(ty), mark, date_format: self.dates.format(example, locale), open_marks, is_date_format_open }
    }
}

/// The verdict on one column of a file. A doubtful spelling fails only if the column is read as a number or date.
pub struct Finding {
    /// The column's type, or `None` if the column has no values.
    pub ty: Option<Type>,
    mark: Result<char>,
    date_format: Result<String>,
    /// The marks whose meaning in a number could depend on values that were not observed.
    open_marks: &'static [u8],
    is_date_format_open: bool,
}

/// The values that cannot be read by what a file's first rows have shown, since later rows could change their meaning.
#[derive(Clone, Copy, PartialEq)]
pub enum Undecided {
    None,
    With(&'static [u8]),
    All,
}

impl Undecided {
    #[inline]
    pub fn includes(self, text: &str) -> bool {
        match self {
            Undecided::None => false,
            Undecided::With(marks) => text.bytes().any(|byte| marks.contains(&byte)),
            Undecided::All => true,
        }
    }
}

impl Finding {
    pub fn of_file(columns: &[Evidence], delimiter: Option<u8>, options: &FileOptions) -> Vec<Finding> {
        let locale = FileLocale::of(columns, delimiter, options);
        columns.iter().map(|column| column.finding(&locale)).collect()
    }

    /// Says which values of this type need more than the rows that were observed.
    pub fn undecided(&self, ty: &Type) -> Undecided {
        match self.spelling(ty) {
            Err(_) => Undecided::All,
            Ok(Spelling::Number(_)) if !self.open_marks.is_empty() => Undecided::With(self.open_marks),
            Ok(Spelling::Moment(_)) if self.is_date_format_open => Undecided::All,
            Ok(_) => Undecided::None,
        }
    }

    pub fn spelling(&self, ty: &Type) -> Result<Spelling> {
        match ty {
            _ if ty.is_number() => self.mark.clone().map(Spelling::Number),
            Type::Date | Type::Timestamp | Type::TimestampTz => self.date_format.clone().map(Spelling::Moment),
            _ => Ok(Spelling::Plain),
        }
    }
}
