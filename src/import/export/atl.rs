//! Reads an export in ATL.

use itertools::Itertools;

use super::model::*;
use super::tokens::{self, Token, parts};
use crate::error::{Error, Result};

/// Returns the tokens without the editor's state and the GUIDs.
fn logic(tokens: Vec<Token>) -> Vec<Token> {
    let mut kept: Vec<Token> = Vec::new();
    for token in tokens {
        match token {
            Token::Group(_) if kept.pop_if(|last| last.is("AlGUIComment")).is_some() => {}
            Token::Text(_) if kept.pop_if(|last| last.is("::")).is_some() => _ = kept.pop_if(|last| last.is("GUID")),
            Token::Group(inner) => kept.push(Token::Group(logic(inner))),
            other => kept.push(other),
        }
    }
    kept
}

/// Separates the options in any `SET(...)` from the other tokens.
fn with_options(tokens: &[Token]) -> (Vec<Token>, ObjectOptions) {
    let mut rest: Vec<Token> = Vec::new();
    let mut options = ObjectOptions::default();
    for token in tokens {
        match token {
            Token::Group(list) if rest.pop_if(|last| last.is("SET")).is_some() => {
                for setting in parts(list, ",") {
                    if let [Token::Word(name) | Token::Quoted(name), _, Token::Text(value) | Token::Number(value)] =
                        setting
                    {
                        options.add(name, value);
                    }
                }
            }
            other => rest.push(other.clone()),
        }
    }
    (rest, options)
}

fn after<'t>(tokens: &'t [Token], words: &[&str]) -> Option<&'t [Token]> {
    let (start, rest) = tokens.split_at_checked(words.len())?;
    start.iter().zip(words).all(|(token, word)| token.is(word)).then_some(rest)
}

/// Returns the tokens in the parentheses after `word`.
fn list<'t>(tokens: &'t [Token], word: &str) -> &'t [Token] {
    tokens.windows(2).find_map(|pair| pair[1].group().filter(|_| pair[0].is(word))).unwrap_or(&[])
}

fn first_group(tokens: &[Token]) -> &[Token] {
    tokens.iter().find_map(Token::group).unwrap_or(&[])
}

fn first_name(tokens: &[Token]) -> String {
    tokens.first().and_then(Token::name).unwrap_or("").into()
}

fn field(tokens: &[Token]) -> ExportedField {
    let is_key = tokens.iter().skip(2).any(|token| token.is("KEY"));
    let is_output = tokens.iter().skip(2).any(|token| token.is("OUT") || token.is("INOUT"));
    ExportedField { name: first_name(tokens), ty: written_type(tokens.get(1..).unwrap_or(&[])), is_key, is_output }
}

fn fields(tokens: &[Token]) -> Vec<ExportedField> {
    parts(tokens, ",").into_iter().filter(|part| after(part, &["PRIMARY", "KEY"]).is_none()).map(field).collect()
}

/// Returns the parts of the dotted name that the tokens start with. The owner's part may be empty.
fn dotted(tokens: &[Token]) -> Vec<String> {
    let mut names = vec![String::new()];
    for token in tokens {
        match (token.name(), names.last_mut()) {
            (Some(name), Some(last)) if last.is_empty() => name.clone_into(last),
            _ if token.is(".") => names.push(String::new()),
            _ => break,
        }
    }
    names
}

pub fn table_name(tokens: &[Token]) -> Option<ExportedTableName> {
    let mut names = dotted(tokens);
    if names.len() == 2 {
        names.insert(1, String::new());
    }
    names.into_iter().collect_tuple().map(|(datastore, owner, name)| ExportedTableName { datastore, owner, name })
}

fn stored(tokens: &[Token]) -> Option<Stored> {
    match after(tokens, &["FILE"]) {
        Some(rest) => dotted(rest).into_iter().collect_tuple().map(|(format, name)| Stored::File { format, name }),
        None => table_name(after(tokens, &["TABLE"])?).map(Stored::Table),
    }
}

fn source(tokens: &[Token]) -> Option<ExportedSource> {
    let is_join = |token: &Token| token.is("__SAP_INNER_JOIN") || token.is("__SAP_LEFT_OUTER_JOIN");
    match (tokens, tokens.iter().rposition(is_join)) {
        ([Token::Group(inner)], _) => source(&with_options(inner).0),
        ([view], _) => Some(ExportedSource::View(view.name()?.into())),
        (_, Some(join)) => {
            let (right, on) = tokens[join + 1..].split_at_checked(1)?;
            let sides = [source(&tokens[..join])?, source(right)?].into();
            let on = after(on, &["ON"])?.to_vec();
            Some(ExportedSource::Join { is_outer: !tokens[join].is("__SAP_INNER_JOIN"), sides, on })
        }
        _ => None,
    }
}

/// Cuts the clause that starts with `words` off the end of `tokens`, and returns its body.
fn last_clause<'t>(tokens: &mut &'t [Token], words: &[&str]) -> &'t [Token] {
    let is_start =
        |at: &usize| after(&tokens[*at..], words).is_some() && !tokens[..*at].last().is_some_and(|last| last.is("."));
    let Some(start) = (0..tokens.len()).find(is_start) else { return &[] };
    let clause = &tokens[start + words.len()..];
    *tokens = &tokens[..start];
    clause
}

fn select(mut tokens: &[Token]) -> Option<ExportedSelect> {
    let listed = |tokens: &[Token]| parts(tokens, ",").into_iter().map(<[Token]>::to_vec).collect_vec();
    let order = listed(last_clause(&mut tokens, &["ORDER", "BY"]));
    let groups = listed(last_clause(&mut tokens, &["GROUP", "BY"]));
    let filter = last_clause(&mut tokens, &["WHERE"]).to_vec();
    let from = parts(last_clause(&mut tokens, &["FROM"]), ",").into_iter().map(source).collect::<Option<_>>()?;
    let values = after(tokens, &["AS", "SELECT"])?;
    let distinct = after(values, &["DISTINCT"]);
    let values = listed(distinct.unwrap_or(values));
    Some(ExportedSelect { is_distinct: distinct.is_some(), values, from, filter, groups, order })
}

fn node(statement: &[Token]) -> DataflowNode {
    let (tokens, options) = with_options(statement);
    let view = |tokens: &[Token]| View { name: first_name(tokens), columns: fields(first_group(tokens)) };
    let mut outputs = parts(list(&tokens, "OUTPUT"), ",").into_iter().map(view).collect_vec();
    let operation = if let Some(rest) = after(&tokens, &["CREATE", "VIEW"]) {
        outputs = vec![view(rest)];
        rest.get(2..).and_then(select).map(Operation::Query)
    } else if let Some(rest) = after(&tokens, &["CALL", "TRANSFORM"]) {
        Some(Operation::Transform(first_name(rest)))
    } else {
        let read = after(&tokens, &["READ"]).and_then(stored).map(Operation::Read);
        read.or_else(|| after(&tokens, &["LOAD"]).and_then(stored).map(Operation::Load))
    };
    let unknown =
        || Operation::Unknown(format!("a {} statement", tokens.iter().take(2).filter_map(Token::name).join(" ")));
    let inputs = parts(list(&tokens, "INPUT"), ",").into_iter().map(first_name).collect();
    DataflowNode { operation: operation.unwrap_or_else(unknown), inputs, outputs, options }
}

/// Splits an object into three parts, at its first BEGIN and its last END.
fn sections(object: &[Token]) -> Result<[&[Token]; 3]> {
    let begin = object.iter().position(|token| token.is("BEGIN"));
    let end = object.iter().rposition(|token| token.is("END"));
    match begin.zip(end).filter(|(begin, end)| begin < end) {
        Some((begin, end)) => Ok([&object[..begin], &object[begin + 1..end], &object[end + 1..]]),
        None => {
            Err(Error::project(format!("`{}` has no BEGIN and END", first_name(object))).hint("is the file cut off?"))
        }
    }
}

fn call(tokens: &[Token]) -> Option<ScriptStatement> {
    let rest = after(tokens, &["CALL", "DATAFLOW"]).or(after(tokens, &["CALL", "PLAN"]))?;
    let arguments = parts(rest.get(1).and_then(Token::group).unwrap_or(&[]), ",").into_iter().map(<[Token]>::to_vec);
    Some(ScriptStatement::Call { name: first_name(rest), arguments: arguments.collect() })
}

fn procedure(object: &[Token], kind: ProcedureKind) -> Result<Procedure> {
    let [head, body, tail] = sections(object)?;
    let declarations = head.iter().position(|token| token.is("DECLARE")).map_or(&[][..], |start| &head[start..]);
    let mut variables = Vec::new();
    let is_function = kind == ProcedureKind::Function;
    let mut statements = if is_function { super::atl_script::statements(body) } else { vec![] };
    for written in parts(declarations, ";").into_iter().chain(parts(if is_function { &[] } else { body }, ";")) {
        let only_frames = |token: &&Token| {
            "DECLARE GLOBAL PARALLEL BEGIN BEGIN_SCRIPT END END_SCRIPT".split(' ').any(|word| token.is(word))
        };
        let tokens = with_options(written).0.iter().skip_while(only_frames).cloned().collect_vec();
        match &tokens[..] {
            [] => {}
            [Token::Variable(_), Token::Word(_), ..] => variables.push(field(&tokens)),
            [Token::Variable(name), sign, value @ ..] if sign.is("=") => {
                statements.push(ScriptStatement::Assign { variable: name.clone(), value: value.to_vec() });
            }
            tokens if super::only_prints(tokens) => {}
            tokens => {
                if call(tokens).is_none() {
                    let what = format!("a statement that starts with `{}`", first_name(tokens));
                    statements.push(ScriptStatement::Unknown(what));
                }
                // Calls inside an unknown statement still join the job, so that its `todo` blocks their flows too.
                statements.extend((0..tokens.len()).filter_map(|start| call(&tokens[start..])));
            }
        }
    }
    let parameters = fields(head.get(1).and_then(Token::group).unwrap_or(&[]));
    let options = with_options(&[head, tail].concat()).1;
    let returns = head.iter().position(|token| token.is("RETURNS")).map(|at| written_type(&head[at + 1..]));
    let returns = returns.unwrap_or_default();
    Ok(Procedure { kind, name: first_name(object), parameters, variables, returns, statements, options })
}

fn add(export: &mut Export, object: &[Token]) -> Result<()> {
    let kind = first_name(object).to_uppercase();
    let rest = object.get(1..).unwrap_or(&[]);
    let name = first_name(rest);
    let options = || with_options(rest).1;
    match (kind.as_str(), after(rest, &["DATASTORE"])) {
        ("DATABASE", Some(rest)) => export.datastores.push((first_name(rest), options())),
        ("DATASTORE", _) => export.datastores.push((name, options())),
        ("FILE", Some(rest)) => {
            export.formats.push((View { name: first_name(rest), columns: fields(first_group(rest)) }, options()));
        }
        ("TABLE", _) if let Some(table) = table_name(rest) => {
            let key =
                list(rest, "KEY").iter().chain(list(first_group(rest), "KEY")).filter_map(Token::name).collect_vec();
            let keyed = |field: ExportedField| ExportedField {
                is_key: field.is_key || key.contains(&field.name.as_str()),
                ..field
            };
            export.tables.push((table, fields(first_group(rest)).into_iter().map(keyed).collect()));
        }
        ("DATAFLOW", _) => {
            let [head, body, _] = sections(rest)?;
            let nodes = parts(body, ";").into_iter().map(node).collect();
            export.dataflows.push(Dataflow { name, parameters: fields(first_group(head)), nodes });
        }
        ("SESSION", _) => export.procedures.push(procedure(rest, ProcedureKind::Job)?),
        ("PLAN", _) => export.procedures.push(procedure(rest, ProcedureKind::Workflow)?),
        ("FUNCTION", _) if let Ok(function) = procedure(rest, ProcedureKind::Function) => {
            export.procedures.push(function)
        }
        ("PROJECT", _) => {}
        (_, Some(rest)) => export.others.push(format!("{kind} DATASTORE `{}`", first_name(rest))),
        _ => export.others.push(format!("{kind} `{}`", dotted(rest).join("."))),
    }
    Ok(())
}

pub fn read(text: &str) -> Result<Export> {
    let tokens = logic(tokens::read(text)?);
    let mut export = Export::default();
    let starts_object = |at: &usize| {
        after(&tokens[*at..], &["CREATE"]).is_some_and(|rest| after(rest, &["VIEW"]).is_none())
            && !tokens[..*at].last().is_some_and(|last| last.is("."))
    };
    for (start, end) in (0..tokens.len()).filter(starts_object).chain([tokens.len()]).tuple_windows() {
        add(&mut export, &tokens[start + 1..end])?;
    }
    Ok(export)
}
