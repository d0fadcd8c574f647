//! Writes calls of aggregates and window functions, and sort keys.

use itertools::Itertools;

use super::Rendered;
use super::dialect::{AggregateCall, Feature};
use super::fragment::Sql;
use super::writer::QueryWriter;
use crate::plan::{Aggregate, Bound, Direction, Expr, Frame, FrameUnit, Ranked, Window, WindowFunction};
use crate::value::Type;

impl QueryWriter<'_> {
    pub fn sort_key(&mut self, key: &Expr, direction: Direction) -> Rendered<String> {
        self.dialect.sorted_by(self.expr(key)?, &key.ty, direction)
    }

    /// Returns what GROUP BY or PARTITION BY lists for these keys, which are written as `written`.
    pub fn with_tie_breakers(&self, keys: &[Expr], written: &[Sql]) -> Vec<Sql> {
        let tie_breakers = keys.iter().zip(written).filter_map(|(key, sql)| self.dialect.tie_breaker(sql, &key.ty));
        written.iter().cloned().chain(tie_breakers).collect()
    }

    /// Leaves constants out, since they order nothing and some databases would read them as positions.
    fn order_by(&mut self, keys: &[Expr], directions: &[Direction]) -> Rendered<String> {
        let keys = keys.iter().zip(directions).filter(|(key, _)| key.constant().is_none());
        let keys: Vec<String> = keys.map(|(key, direction)| self.sort_key(key, *direction)).try_collect()?;
        Ok(if keys.is_empty() { String::new() } else { format!(" ORDER BY {}", keys.join(", ")) })
    }

    pub fn aggregate_call(
        &mut self,
        function: Aggregate,
        distinct: bool,
        order: &[Direction],
        call: &Expr,
    ) -> Rendered {
        let (own, keys) = call.args.split_at(call.args.len() - order.len());
        if let Aggregate::Ranked(ranked) = function {
            let name = match ranked {
                Ranked::ContinuousPercentile => "percentile_cont",
                Ranked::DiscretePercentile => "percentile_disc",
                Ranked::Mode => "mode",
            };
            let head = Sql::call(name, self.exprs(own)?);
            let key = self.sort_key(&keys[0], order[0])?;
            return Ok(self
                .dialect
                .after_ordering(Sql::atom(format!("{head} WITHIN GROUP (ORDER BY {key})")), &call.ty));
        }
        let distinct = distinct && !matches!(function, Aggregate::Min | Aggregate::Max | Aggregate::Any);
        let mut args = self.arguments(own, false)?;
        if let (true, Some(first)) = (distinct, args.first_mut()) {
            // An ordered DISTINCT must name its key exactly as its value.
            first.sql = match order {
                [] => self.dialect.equatable(first.sql.clone(), &first.expr.ty)?,
                _ => self.dialect.orderable(first.sql.clone(), &first.expr.ty)?,
            };
        }
        let form = AggregateCall { is_distinct: distinct, order: &self.order_by(keys, order)?, over: "" };
        let written = self.dialect.aggregate(function, &args, &call.ty, form)?;
        Ok(if distinct && !order.is_empty() { self.dialect.after_ordering(written, &call.ty) } else { written })
    }

    pub fn window_call(&mut self, window: &Window, call: &Expr) -> Rendered {
        let (own, partitions, keys) = window.split(&call.args);
        self.dialect.check_window(window, &call.args)?;
        let varying = partitions.iter().filter(|key| key.constant().is_none()).cloned().collect_vec();
        let partitions = self.equatables(&varying)?;
        let partitions = self.with_tie_breakers(&varying, &partitions);
        let mut spec = if partitions.is_empty() {
            String::new()
        } else {
            format!(" PARTITION BY {}", partitions.iter().join(", "))
        };
        spec += &match &window.frame {
            Some(frame) => self.framed_order(frame, keys, &window.order)?,
            None => self.order_by(keys, &window.order)?,
        };
        // MariaDB refuses these without an order.
        let needs_order =
            matches!(window.function, WindowFunction::Named("rank" | "dense_rank" | "ntile" | "lag" | "lead"));
        if keys.iter().all(|key| key.constant().is_some()) {
            match (self.dialect.grammar().any_order, window.function) {
                (Some(key), WindowFunction::Named(_)) => spec += &format!(" ORDER BY {key}"),
                _ if needs_order && !self.dialect.has(Feature::EveryWindow) => spec += " ORDER BY NULL",
                _ => {}
            }
        }
        let form = AggregateCall { is_distinct: false, order: "", over: &format!(" OVER ({})", spec.trim_start()) };
        match window.function {
            WindowFunction::Aggregate(Aggregate::StringAgg) if !self.dialect.has(Feature::EveryWindow) => {
                Err(self.dialect.lacks("string_agg as a window function"))
            }
            WindowFunction::Aggregate(function) => {
                self.dialect.aggregate(function, &self.arguments(own, false)?, &call.ty, form)
            }
            WindowFunction::Named(name) => {
                let written = form.write(name, &self.outputs(own)?, "");
                let counts = call.ty.is_integer() && (own.is_empty() || name == "ntile");
                let signed_type = self.dialect.grammar().row_number_type.filter(|_| counts);
                Ok(signed_type.map(|ty| written.cast(ty)).unwrap_or(written))
            }
        }
    }

    fn framed_order(&mut self, frame: &Frame, keys: &[Expr], directions: &[Direction]) -> Rendered<String> {
        let mut bound = |bound: &Bound| -> Rendered<String> {
            let (offset, side) = match bound {
                Bound::Current => return Ok("CURRENT ROW".into()),
                Bound::Preceding(offset) => (offset, "PRECEDING"),
                Bound::Following(offset) => (offset, "FOLLOWING"),
            };
            Ok(match offset.as_deref().map(|offset| (offset.constant(), offset)) {
                None => format!("UNBOUNDED {side}"),
                Some((Some(value), offset)) if offset.ty != Type::Interval => {
                    format!("{} {side}", crate::value::text::format(value, &offset.ty)?)
                }
                Some((_, offset)) => format!("{} {side}", self.expr(offset)?),
            })
        };
        let start = bound(&frame.bounds[0])?;
        let end = bound(&frame.bounds[1])?;
        let unit = match frame.unit {
            FrameUnit::Rows => "ROWS",
            FrameUnit::Range => "RANGE",
            FrameUnit::Groups if self.dialect.has(Feature::EveryWindow) => "GROUPS",
            FrameUnit::Groups => return Err(self.dialect.lacks("GROUPS frames")),
        };
        let order = match (keys, directions) {
            // Such a frame takes one key, so NULLs stay where the database puts them. That shows only at an open end.
            ([key], [direction]) if frame.has_range_offset() && !self.dialect.has(Feature::EveryWindow) => {
                let is_open = |bound: &Bound| matches!(bound, Bound::Preceding(None) | Bound::Following(None));
                if frame.bounds.iter().any(is_open) && direction.nulls_first == direction.descending {
                    return Err(self.dialect.lacks("NULLS LAST in a RANGE frame with an offset and an open end"));
                }
                format!(" ORDER BY {}{}", self.expr(key)?, if direction.descending { " DESC" } else { "" })
            }
            _ => self.order_by(keys, directions)?,
        };
        Ok(format!("{order} {unit} BETWEEN {start} AND {end}"))
    }
}
