//! What downflow does with each parameter of a database's own client.

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum Support {
    Followed,
    /// The parameter is followed if it has one of these values.
    Only(&'static [&'static str]),
    /// No value could change where downflow connects, how safely, or which rows it gets.
    WithoutEffect,
    Refused,
}

pub struct Parameter {
    pub name: &'static str,
    /// The environment's variable that sets it when nothing else does, or the empty text.
    pub variable: &'static str,
    pub support: Support,
}

pub const fn parameter(name: &'static str, variable: &'static str, support: Support) -> Parameter {
    Parameter { name, variable, support }
}

impl Parameter {
    /// Looks a name up. The error does not repeat it, since a slip may have made it of a password.
    pub fn named<'a>(known: &'a [Parameter], name: &str, place: &str) -> Result<&'a Parameter> {
        known.iter().find(|parameter| parameter.name == name).ok_or_else(|| {
            Error::project(format!("{place} has a parameter that downflow does not know"))
                .suggest(name, known.iter().map(|parameter| parameter.name))
        })
    }

    /// Fails if downflow cannot do what the value asks for. `place` says where it was set.
    pub fn check(&self, value: &str, place: &str) -> Result<()> {
        let hint = match self.support {
            Support::Only(values) if !values.iter().any(|known| known.eq_ignore_ascii_case(value)) => {
                format!("remove it, or set it to {}", values.join(" or "))
            }
            Support::Refused => "remove it".into(),
            _ => return Ok(()),
        };
        Err(Error::project(format!("{place} sets `{}`, which downflow does not support", self.name)).hint(hint))
    }
}
