//! A target's keys for facts and dimensions, as they apply to its plan.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::TargetPlan;
use super::files::FileTable;
use crate::mode::KeyInOtherScope;
use crate::project::datastores::Datastores;
use crate::store::file::Footer;
use crate::value::{Owned, Type, text};

impl TargetPlan<'_> {
    /// Describes each such key that applies, by its name, for `explain`.
    pub fn settings(&self, datastores: &Datastores) -> BTreeMap<&'static str, String> {
        let target = self.target;
        let names = |positions: &[usize]| self.layout.names(positions).join(", ");
        let scope = target.scope.iter().map(|scope| match self.key_in_other_scope {
            KeyInOtherScope::HasMoved => format!("{}; a row may move in from another scope", scope.text.trim()),
            KeyInOtherScope::IsRefused => format!("{}; a key that another scope has fails the run", scope.text.trim()),
            _ => scope.text.trim().to_owned(),
        });
        let validity = (self.loaded..self.layout.columns.len())
            .filter(|position| target.validity.is_some() && Some(*position) != self.shape.numbered);
        let index = |index: &crate::project::Index| {
            let unique = if index.is_unique { "unique " } else { "" };
            format!("{unique}({})", index.columns.iter().map(|name| &name.value).join(", "))
        };
        let grants = target.grants.iter().map(|grant| format!("{} to {}", grant.privilege, grant.role.value));
        let all = [
            ("scope", scope.collect()),
            ("surrogate_key", names(self.shape.numbered.as_slice())),
            ("unknown_member", self.member_values()),
            ("validity", names(&validity.collect_vec())),
            ("overwrite", names(&self.roles.overwritten)),
            ("audit", names(&self.roles.audited)),
            ("partition_by", self.layout.partition_by.join(", ")),
            ("indexes", target.indexes.iter().map(index).join(", ")),
            ("grants", grants.format(", ").to_string()),
            ("on_schema_change", if target.fails_on_schema_change { "fail" } else { "" }.into()),
        ];
        all.into_iter().chain(self.file_settings(datastores)).filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Describes the options that decide which files and rows are read, and the files that variables name.
    fn file_settings(&self, datastores: &Datastores) -> BTreeMap<&'static str, String> {
        let tables = self.result.tables().into_iter().map(|table| &**table).chain([&self.layout.table]);
        let tables = tables.filter_map(|table| FileTable::of(datastores, table)).unique_by(FileTable::to_string);
        let of_table = |table: FileTable| {
            let options = &table.options;
            let has_variables = table.folder().is_ok_and(|folder| folder.written_path(&table.name) != options.path);
            let word = |is_set: bool, word: &str| is_set.then(|| word.to_owned());
            let all = [
                ("path", word(has_variables, &options.path)),
                ("file_column", options.file_column.clone()),
                ("if_none", word(options.skips_if_none, "skip")),
                ("archive", options.archive.clone()),
                ("resent", word(options.replaces_resent, "replace")),
                ("skip_footer", word(options.skip_footer == Some(Footer::Total), "total")),
                ("subtotals", options.skips_subtotals.map(|skips| if skips { "skip" } else { "keep" }.into())),
                ("records", word(!options.records.is_empty(), &options.records.join("."))),
                ("flatten", word(options.flattens, "true")),
                ("bad_rows", options.bad_rows.as_ref().map(|list| list.path.clone())),
                ("max_bad_rows", options.bad_rows.as_ref().map(|list| list.limit.to_string())),
            ];
            all.into_iter().filter_map(|(key, value)| Some((key, format!("{} for {table}", value?)))).collect_vec()
        };
        tables.flat_map(of_table).into_group_map().into_iter().map(|(key, values)| (key, values.join("; "))).collect()
    }

    fn member_values(&self) -> String {
        let shown = |(position, value): &(usize, Owned)| {
            let column = &self.layout.columns[*position];
            format!("{} = {}", column.name, text::show(value, &column.ty))
        };
        self.managed.member.iter().flat_map(|member| &member.values).map(shown).join(", ")
    }

    /// Describes the keys after whose change every row must be compared. The text is empty if there are none.
    pub fn further_rules(&self) -> String {
        let open_end = self.target.validity.as_ref().and_then(|validity| validity.open_end);
        let rules = [
            self.managed.fingerprint.clone(),
            self.roles.audited.iter().join(" "),
            self.roles.overwritten.iter().join(" "),
            open_end.iter().map(|end| text::show(&(*end).into(), &Type::Timestamp)).join(""),
            self.target.written_flags().join(" "),
        ];
        if rules.iter().all(String::is_empty) { String::new() } else { rules.join("\n") }
    }
}
