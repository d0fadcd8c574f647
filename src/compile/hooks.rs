//! A hook's or a native step's SQL, with each variable's value in it.

use sqlparser::tokenizer::{Token, Tokenizer};

use super::names::ProjectNames;
use super::variables::RUN_ID;
use super::{Planner, Variables};
use crate::error::{Error, Result};
use crate::place::{Executor, Fragment};
use crate::plan::bind::NameResolver;
use crate::plan::catalog::Name;
use crate::plan::parse::SqlText;
use crate::plan::{Field, Origin, Plan};
use crate::project::Hook;
use crate::value::{Owned, Type, Value};

impl<'a> Planner<'a> {
    pub fn hook_sql(&'a self, hook: &Hook) -> Result<String> {
        self.with_values(&hook.datastore, &hook.sql)
    }

    /// A `$name` within quotes or a comment stays, and so does one that is no variable.
    pub(super) fn with_values(&'a self, datastore: &str, given: &SqlText) -> Result<String> {
        let opened = self.datastores.get(datastore)?;
        let grammar = opened.connection()?.catalog_queries().grammar;
        let mut sql = given.text.clone();
        let tokens = Tokenizer::new(grammar, &given.text).tokenize_with_location().unwrap_or_default();
        for token in tokens.iter().rev() {
            let written = match &token.token {
                Token::Placeholder(text) => text,
                Token::Word(word) if word.quote_style.is_none() => &word.value,
                _ => continue,
            };
            let is_declared = |name: &&str| {
                Variables::is_declared(self.datastores.project, name) || Name::loose(*name).matches(RUN_ID)
            };
            let Some(name) = written.strip_prefix('$').filter(is_declared) else { continue };
            let (value, ty) = self.value_of(name).map_err(|error| given.span.iter().fold(error, Error::at))?;
            let constant = opened.database()?.dialect().literal(&value, &ty)?.text;
            // Two minus signs in a row would start a comment.
            let constant = if constant.starts_with('-') { format!("({constant})") } else { constant };
            let start = given.offset(token.span.start);
            sql.replace_range(start..start + written.len(), &constant);
        }
        Ok(sql)
    }

    pub(super) fn value_of(&'a self, name: &str) -> Result<(Owned, Type)> {
        let expr = ProjectNames::new(self).variable(name)?;
        let ty = expr.ty.clone();
        if let Some(value) = expr.constant() {
            return Ok((value.clone(), ty));
        }
        let row = Plan::one_row(Origin::default()).project([(Field::new("value", ty.clone()), expr)]);
        let executor = Executor::without_progress(self.datastores, self.options.memory_limit);
        Ok((executor.collect(&Fragment::in_engine(row))?.concat().pop().unwrap_or(Value::Null), ty))
    }
}
