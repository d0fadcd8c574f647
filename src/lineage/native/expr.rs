//! Traces expressions. Whatever its syntax, an expression depends on the columns that it names.

use std::collections::HashMap;
use std::ops::ControlFlow;

use itertools::Itertools;
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Visit, Visitor};
use sqlparser::keywords::ALL_KEYWORDS;

use super::NativeReader;
use super::scope::NativeScope;
use crate::lineage::{Role, Trace};
use crate::plan::catalog::Name;
use crate::plan::parse;

/// The known aggregates. Any other one is still traced to its sources, but as a plain function.
const AGGREGATES: &str = "array_agg avg bool_and bool_or count group_concat json_agg jsonb_agg max min stddev \
    string_agg sum total variance";

struct ColumnMentions<'m, 'r, 'a> {
    reader: &'m mut NativeReader<'r, 'a>,
    scope: &'m NativeScope<'m>,
    trace: Trace,
    /// The role of each expression that is being visited, outermost first.
    roles: Vec<Role>,
    /// The parts of calls that have a role of their own, such as sort keys and window keys.
    special: HashMap<*const Expr, Role>,
    /// Words that look like columns, and are the names of arguments or fields.
    labels: Vec<*const Expr>,
    /// How many subqueries deep the visit is. Each is traced as a whole when it is entered.
    depth: usize,
    is_after_exists: bool,
}

impl NativeReader<'_, '_> {
    /// Traces a selected value. A bare column counts as copied, and anything else as computed.
    pub(super) fn value(&mut self, expr: &Expr, scope: &NativeScope) -> Trace {
        match expr {
            Expr::Nested(inner) => self.value(inner, scope),
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => self.mentioned(expr, Role::Copied, scope),
            _ => self.mentioned(expr, Role::Computed, scope),
        }
    }

    /// Traces all the columns that a piece of syntax names, as used in `role`.
    pub(super) fn mentioned(&mut self, syntax: &impl Visit, role: Role, scope: &NativeScope) -> Trace {
        let mut mentions = ColumnMentions {
            reader: self,
            scope,
            trace: Trace::default(),
            roles: vec![role],
            special: HashMap::new(),
            labels: vec![],
            depth: 0,
            is_after_exists: false,
        };
        _ = syntax.visit(&mut mentions);
        mentions.trace
    }
}

impl ColumnMentions<'_, '_, '_> {
    fn role(&self) -> Role {
        self.roles.last().copied().unwrap_or(Role::Computed)
    }

    fn add(&mut self, trace: &Trace) {
        let role = self.role();
        self.trace.add(trace, role);
    }

    /// Returns the role that a part has in the whole, given its role `own` within the current expression.
    fn inner(&self, own: Role) -> Role {
        if self.role().is_value() { self.role().max(own) } else { self.role() }
    }

    fn column(&mut self, idents: &[ast::Ident]) {
        let parts = idents.iter().map(parse::name).collect_vec();
        // Some keywords parse as columns, such as CURRENT_USER or the DAY in MySQL's TIMESTAMPDIFF.
        let is_keyword = |name: &Name| !name.quoted && ALL_KEYWORDS.contains(&name.text.to_uppercase().as_str());
        match self.scope.column(&parts) {
            Some(trace) => self.add(&trace),
            None if matches!(&parts[..], [only] if is_keyword(only)) => {}
            None => self.add(&Trace::unknown(format!("the column `{}` is not found", parts.iter().join(".")))),
        }
    }

    fn whole_row(&mut self, table: &ast::ObjectName) {
        let row = self.scope.table(&parse::names(table)).map(|table| table.whole(Role::Computed));
        self.add(&row.unwrap_or_else(|| Trace::unknown(format!("the table of `{table}.*` is not found"))));
    }

    /// In `t.tags[1]` the words before the subscript name a column. In `(t.address).city` the last names a field.
    fn access(&mut self, root: &Expr, chain: &[ast::AccessExpr]) {
        fn dotted(access: &ast::AccessExpr) -> Option<&Expr> {
            if let ast::AccessExpr::Dot(word) = access { Some(word) } else { None }
        }
        let ident = |word: &Expr| if let Expr::Identifier(ident) = word { Some(ident.clone()) } else { None };
        let column = [root].into_iter().chain(chain.iter().map_while(dotted)).map_while(ident).collect_vec();
        if !column.is_empty() {
            self.column(&column);
            self.labels.push(root);
        }
        self.labels.extend(chain.iter().filter_map(dotted).map(std::ptr::from_ref));
    }

    fn call(&mut self, call: &ast::Function) {
        let name = parse::names(&call.name);
        if name.last().is_some_and(|name| AGGREGATES.split(' ').contains(name.text.to_lowercase().as_str())) {
            let role = self.inner(Role::Aggregated);
            self.roles.pop();
            self.roles.push(role);
        }
        let unseen = self.reader.function(&name);
        self.add(&unseen);
        if let FunctionArguments::List(list) = &call.args {
            for arg in &list.args {
                if let FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) = arg {
                    self.whole_row(table);
                }
                if let FunctionArg::ExprNamed { name, operator: ast::FunctionArgOperator::RightArrow, .. } = arg {
                    self.labels.push(name);
                }
            }
            for clause in &list.clauses {
                if let ast::FunctionArgumentClause::OrderBy(keys) = clause {
                    self.special.extend(keys.iter().map(|key| (&raw const key.expr, Role::Sort)));
                }
            }
        }
        let mut named = match &call.over {
            Some(ast::WindowType::WindowSpec(window)) => {
                let keys = window.partition_by.iter().chain(window.order_by.iter().map(|key| &key.expr));
                self.special.extend(keys.map(|key| (std::ptr::from_ref(key), Role::Window)));
                window.window_name.as_ref()
            }
            Some(ast::WindowType::NamedWindow(name)) => Some(name),
            None => None,
        };
        // A named window may build on one before it.
        for ast::NamedWindowDefinition(name, window) in self.scope.windows.iter().rev() {
            if named.is_some_and(|wanted| wanted.value.eq_ignore_ascii_case(&name.value)) {
                let scope = NativeScope { windows: &[], ..*self.scope };
                let keys = self.reader.mentioned(window, self.inner(Role::Window), &scope);
                self.trace.merge(&keys);
                named = match window {
                    ast::NamedWindowExpr::NamedWindow(base) => Some(base),
                    ast::NamedWindowExpr::WindowSpec(window) => window.window_name.as_ref(),
                };
            }
        }
    }
}

impl Visitor for ColumnMentions<'_, '_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if self.depth == 0 {
            let result = self.reader.query(query, self.scope);
            self.add(&result.rows);
            if !std::mem::take(&mut self.is_after_exists) {
                self.add(&result.whole(Role::Computed));
            }
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let own = self.special.remove(&std::ptr::from_ref(expr));
        self.roles.push(own.map_or(self.role(), |own| self.inner(own)));
        match expr {
            _ if self.depth > 0 || self.labels.contains(&std::ptr::from_ref(expr)) => {}
            Expr::Identifier(ident) => self.column(std::slice::from_ref(ident)),
            Expr::CompoundIdentifier(idents) => self.column(idents),
            Expr::QualifiedWildcard(table, _) => self.whole_row(table),
            Expr::Function(call) => self.call(call),
            Expr::Exists { .. } => self.is_after_exists = true,
            Expr::MatchAgainst { columns, .. } => {
                let idents = |column: &ast::ObjectName| {
                    column.0.iter().filter_map(|part| part.as_ident().cloned()).collect_vec()
                };
                columns.iter().for_each(|column| self.column(&idents(column)));
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.roles.pop();
        ControlFlow::Continue(())
    }
}
