//! A constant regular expression, in the forms that HANA, Oracle and SQL Server take.

use itertools::Itertools;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

use super::Argument;
use crate::function::regexp::{self, Portable};

/// More patterns for LIKE than this would make a slow condition.
const MOST_LIKES: usize = 64;
/// Stands for any run of characters, and the two others for the ends of the text, while LIKE patterns are built.
const ANY: char = '\u{1}';
const START: char = '\u{2}';
const END: char = '\u{3}';

pub struct Pattern {
    tree: Hir,
    portable: Portable,
    ignores_case: bool,
    /// Whether a replacement is made for every match, and not just the first.
    pub is_global: bool,
}

fn is_wide(class: &ClassUnicode) -> bool {
    class.ranges().last().is_some_and(|range| range.end() == char::MAX)
}

fn is_any_run(tree: &Hir) -> bool {
    let HirKind::Repetition(run) = tree.kind() else { return false };
    let is_dot = |class: &ClassUnicode| class.ranges() == [ClassUnicodeRange::new('\0', char::MAX)];
    run.min == 0
        && run.max.is_none()
        && matches!(run.sub.kind(), HirKind::Class(Class::Unicode(class)) if is_dot(class))
}

impl Pattern {
    pub fn of(pattern: &Argument, flags: Option<&Argument>) -> Option<Pattern> {
        let flags = flags.map_or(Some(""), |flags| flags.expr.constant_text())?;
        let text = pattern.expr.constant_text().filter(|text| !text.contains([ANY, START, END]))?;
        let portable = regexp::portable(text).filter(|_| flags.chars().all(|flag| "gi".contains(flag)))?;
        let ignores_case = flags.contains('i');
        let mut parser =
            regex_syntax::ParserBuilder::new().dot_matches_new_line(true).case_insensitive(ignores_case).build();
        Some(Pattern {
            tree: parser.parse(&portable.text).ok()?,
            portable,
            ignores_case,
            is_global: flags.contains('g'),
        })
    }

    /// Whether another engine finds the same part of a text: they take the first alternative that fits, not the
    /// longest, and step past an empty match in other ways.
    pub fn finds_alike(&self) -> bool {
        !self.portable.has_choice && self.tree.properties().minimum_len() > Some(0)
    }

    pub fn has_groups(&self) -> bool {
        self.portable.has_groups
    }

    pub fn has_filled_first_group(&self) -> bool {
        fn first_group(tree: &Hir) -> Option<&Hir> {
            if let HirKind::Capture(_) = tree.kind() {
                Some(tree)
            } else {
                tree.kind().subs().iter().find_map(first_group)
            }
        }
        first_group(&self.tree).is_some_and(|group| group.properties().minimum_len() > Some(0))
    }

    pub fn matches_empty_text(&self) -> bool {
        regex::Regex::new(&self.portable.text).is_ok_and(|compiled| compiled.is_match(""))
    }

    /// Whether it matters that a character beyond the BMP is one character, and not two units. With `only_tests`, an
    /// open end of the pattern takes up the other unit.
    pub fn counts_characters(&self, only_tests: bool) -> bool {
        fn counts(tree: &Hir, is_open: [bool; 2]) -> bool {
            match tree.kind() {
                HirKind::Class(Class::Unicode(class)) => is_wide(class) && is_open == [false; 2],
                HirKind::Repetition(run) if run.min <= 1 && run.max.is_none() && run.sub.kind().subs().is_empty() => {
                    false
                }
                HirKind::Concat(parts) => parts.iter().enumerate().any(|(at, part)| {
                    let before = at.checked_sub(1).map_or(is_open[0], |before| is_any_run(&parts[before]));
                    counts(part, [before, parts.get(at + 1).map_or(is_open[1], is_any_run)])
                }),
                HirKind::Repetition(run) => counts(&run.sub, [false; 2]),
                other => other.subs().iter().any(|part| counts(part, is_open)),
            }
        }
        counts(&self.tree, [only_tests; 2])
    }

    pub fn perl(&self) -> String {
        format!("(?s{}){}", if self.ignores_case { "i" } else { "" }, self.portable.text)
    }

    /// Returns the characters that a class lists, and whether it takes all the others instead.
    fn members(&self, class: &Class) -> Option<(ClassUnicode, bool)> {
        let Class::Unicode(class) = class else { return None };
        let mut listed = class.clone();
        if is_wide(class) {
            listed.negate();
        }
        // Unicode makes these two signs a case of `s` and `k`, and PostgreSQL does not.
        if self.ignores_case {
            listed
                .difference(&ClassUnicode::new(['\u{17f}', '\u{212a}'].map(|sign| ClassUnicodeRange::new(sign, sign))));
        }
        Some((listed, is_wide(class)))
    }

    /// Writes the pattern for Oracle, whose brackets know no escapes. Returns `None` if `keeps_groups` is set and
    /// further parentheses would be needed, since all of them count there.
    pub fn posix(&self, keeps_groups: bool) -> Option<String> {
        self.posix_of(&self.tree, keeps_groups).filter(|text| (1..=512).contains(&text.len()))
    }

    fn posix_of(&self, tree: &Hir, keeps_groups: bool) -> Option<String> {
        let write = |part: &Hir| self.posix_of(part, keeps_groups);
        let grouped = |part: &Hir| write(part).filter(|_| !keeps_groups).map(|text| format!("({text})"));
        Some(match tree.kind() {
            HirKind::Empty => String::new(),
            HirKind::Literal(bytes) => {
                let escaped =
                    |plain: char| if r"\.^$|()[]{}*+?".contains(plain) { format!("\\{plain}") } else { plain.into() };
                str::from_utf8(&bytes.0).ok()?.chars().map(escaped).collect()
            }
            HirKind::Class(class) => posix_class(self.members(class)?),
            HirKind::Look(Look::Start) => r"\A".into(),
            HirKind::Look(Look::End) => r"\z".into(),
            HirKind::Look(_) => return None,
            HirKind::Capture(group) => format!("({})", write(&group.sub)?),
            HirKind::Repetition(run) => {
                let is_single = match run.sub.kind() {
                    HirKind::Literal(bytes) => str::from_utf8(&bytes.0).ok()?.chars().count() == 1,
                    other => matches!(other, HirKind::Class(_) | HirKind::Capture(_)),
                };
                let count = match (run.min, run.max) {
                    (0, None) => "*".into(),
                    (1, None) => "+".into(),
                    (0, Some(1)) => "?".into(),
                    (least, None) => format!("{{{least},}}"),
                    (least, Some(most)) if least == most => format!("{{{least}}}"),
                    (least, Some(most)) => format!("{{{least},{most}}}"),
                };
                let repeated = if is_single { write(&run.sub)? } else { grouped(&run.sub)? };
                format!("{repeated}{count}{}", if run.greedy { "" } else { "?" })
            }
            HirKind::Concat(parts) => {
                let part = |part: &Hir| {
                    if matches!(part.kind(), HirKind::Alternation(_)) { grouped(part) } else { write(part) }
                };
                parts.iter().map(part).collect::<Option<_>>()?
            }
            HirKind::Alternation(parts) => parts.iter().map(write).collect::<Option<Vec<_>>>()?.join("|"),
        })
    }

    /// Lists patterns for SQL Server's `LIKE ... ESCAPE '!'`, of which a text matches one just if it matches this.
    pub fn likes(&self) -> Option<Vec<String>> {
        let finished = |like: &String| {
            let like = like.strip_prefix(START).map_or(format!("{ANY}{like}"), String::from);
            let like = like.strip_suffix(END).map_or(format!("{like}{ANY}"), String::from);
            (!like.contains([START, END])).then(|| like.replace("\u{1}\u{1}", "\u{1}").replace(ANY, "%"))
        };
        self.likes_of(&self.tree)?.iter().map(finished).collect()
    }

    fn likes_of(&self, tree: &Hir) -> Option<Vec<String>> {
        let followed = |starts: Vec<String>, part: &Hir| {
            let joined =
                starts.iter().cartesian_product(self.likes_of(part)?).map(|(start, end)| format!("{start}{end}"));
            Some(joined.collect_vec()).filter(|likes| likes.len() <= MOST_LIKES)
        };
        let likes = match tree.kind() {
            _ if is_any_run(tree) => vec![ANY.into()],
            HirKind::Empty => vec![String::new()],
            HirKind::Literal(bytes) => {
                vec![str::from_utf8(&bytes.0).ok()?.chars().map(|plain| like_escaped(plain, "%_[")).collect()]
            }
            HirKind::Class(class) => vec![like_class(self.members(class)?)?],
            HirKind::Look(Look::Start) => vec![START.into()],
            HirKind::Look(Look::End) => vec![END.into()],
            HirKind::Look(_) => return None,
            HirKind::Capture(group) => self.likes_of(&group.sub)?,
            HirKind::Repetition(run) => {
                let times =
                    |count: u32| (0..count).try_fold(vec![String::new()], |starts, _| followed(starts, &run.sub));
                (run.min..=run.max.filter(|most| *most <= 200)?).map(times).collect::<Option<Vec<_>>>()?.concat()
            }
            HirKind::Concat(parts) => parts.iter().try_fold(vec![String::new()], followed)?,
            HirKind::Alternation(parts) => {
                parts.iter().map(|part| self.likes_of(part)).collect::<Option<Vec<_>>>()?.concat()
            }
        };
        (likes.len() <= MOST_LIKES).then_some(likes)
    }
}

fn range_text(range: &ClassUnicodeRange, character: impl Fn(char) -> String) -> String {
    match range.len() {
        1 => character(range.start()),
        2 => character(range.start()) + &character(range.end()),
        _ => format!("{}-{}", character(range.start()), character(range.end())),
    }
}

/// Within brackets, `]` is plain only at the start, `^` anywhere else, and `-` at either end.
fn posix_class((listed, is_negated): (ClassUnicode, bool)) -> String {
    if listed.ranges().is_empty() && is_negated {
        return ".".into();
    }
    let signs = [']', '[', '^', '-'];
    let has = |sign: &char| listed.iter().any(|range| (range.start()..=range.end()).contains(sign));
    let mut plain = listed.clone();
    plain.difference(&ClassUnicode::new(signs.map(|sign| ClassUnicodeRange::new(sign, sign))));
    let first: String = signs[..1].iter().filter(|sign| has(sign)).collect();
    let last: String = signs[1..].iter().filter(|sign| has(sign)).collect();
    let members = format!("{first}{}{last}", plain.iter().map(|range| range_text(range, String::from)).join(""));
    format!("[{}{}]", if is_negated { "^" } else { "" }, if members == "^-" { "-^" } else { &members })
}

fn like_escaped(character: char, special: &str) -> String {
    if character == '!' || special.contains(character) { format!("!{character}") } else { character.into() }
}

fn like_class((listed, is_negated): (ClassUnicode, bool)) -> Option<String> {
    if listed.iter().any(|range| range.end() > '\u{d7ff}' || range.start() <= END) {
        return None;
    }
    let members = listed.iter().map(|range| range_text(range, |character| like_escaped(character, "]^-["))).join("");
    Some(match (members.is_empty(), is_negated) {
        (true, true) => "_".into(),
        (true, false) => return None,
        (false, _) => format!("[{}{members}]", if is_negated { "^" } else { "" }),
    })
}

/// Writes PostgreSQL's replacement text with `\1` for a group and `\\` for a backslash. Returns `None` if it names
/// the whole match, or a group that a digit follows.
pub fn replacement(text: &Argument) -> Option<String> {
    let mut written = String::new();
    let mut rest = text.expr.constant_text()?.chars().peekable();
    while let Some(character) = rest.next() {
        match (character, rest.next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\'))) {
            ('\\', None | Some('\\')) => written += r"\\",
            (_, Some('&')) => return None,
            (_, Some(_)) if rest.peek().is_some_and(char::is_ascii_digit) => return None,
            (_, Some(group)) => written.extend(['\\', group]),
            (plain, None) => written.push(plain),
        }
    }
    Some(written)
}
