//! The parser's PostgreSQL dialect, corrected where it would group operators otherwise than PostgreSQL does
//! (<https://www.postgresql.org/docs/current/sql-syntax-lexical.html#SQL-PRECEDENCE>).

use std::any::TypeId;

use sqlparser::ast::{CastKind, Expr, UnaryOperator};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

const STOCK: PostgreSqlDialect = PostgreSqlDialect {};

#[derive(Debug)]
pub struct FlowGrammar;

macro_rules! as_in_stock_dialect {
    ($($method:ident($($arg:ident: $ty:ty),*)),* $(,)?) => {
        $(fn $method(&self, $($arg: $ty),*) -> bool {
            STOCK.$method($($arg),*)
        })*
    };
}

fn is_isnull(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("isnull"))
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Parses `interval(0) '1.6 seconds'`, whose precision the stock dialect drops.
fn interval_with_precision(parser: &mut Parser) -> Result<Expr, ParserError> {
    let data_type = parser.parse_data_type()?;
    let expr = Box::new(Expr::Value(parser.parse_value()?));
    Ok(Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None })
}

impl Dialect for FlowGrammar {
    fn dialect(&self) -> TypeId {
        STOCK.dialect()
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        STOCK.prec_value(precedence)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        // Only a cast and a subscript bind tighter than a sign, so `-2 ^ 2` is 4.
        let of_sign = self.prec_value(Precedence::AtTz) + 1;
        let (op, precedence) = match &parser.peek_token_ref().token {
            Token::Minus => (UnaryOperator::Minus, of_sign),
            Token::Plus => (UnaryOperator::Plus, of_sign),
            Token::AtSign => (UnaryOperator::PGAbs, self.prec_value(Precedence::PgOther)),
            Token::PGSquareRoot => (UnaryOperator::PGSquareRoot, self.prec_value(Precedence::PgOther)),
            word if keyword(word) == Keyword::NOT
                && keyword(&parser.peek_nth_token_ref(1).token) == Keyword::EXISTS =>
            {
                (UnaryOperator::Not, self.prec_value(Precedence::UnaryNot))
            }
            word if keyword(word) == Keyword::INTERVAL
                && parser.peek_nth_token_ref(1).token == Token::LParen
                && matches!(parser.peek_nth_token_ref(4).token, Token::SingleQuotedString(_)) =>
            {
                return Some(interval_with_precision(parser));
            }
            _ => return None,
        };
        parser.advance_token();
        Some(parser.parse_subexpr(precedence).map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk => Some(Ok(self.prec_value(Precedence::PgOther))),
            word if is_isnull(word) => Some(Ok(self.prec_value(Precedence::Is))),
            _ => STOCK.get_next_precedence(parser),
        }
    }

    /// The stock dialect takes ISNULL for an alias, and reads no COLLATE after a cast.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _precedence: u8) -> Option<Result<Expr, ParserError>> {
        if is_isnull(&parser.peek_token_ref().token) {
            parser.advance_token();
            return Some(Ok(Expr::IsNull(Box::new(left.clone()))));
        }
        parser.parse_keyword(Keyword::COLLATE).then(|| {
            let collation = parser.parse_object_name(false)?;
            Ok(Expr::Collate { expr: Box::new(left.clone()), collation })
        })
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    // These are all the stock dialect's answers that bear on a query.
    as_in_stock_dialect! {
        is_delimited_identifier_start(character: char),
        is_identifier_start(character: char),
        is_identifier_part(character: char),
        is_custom_operator_part(character: char),
        is_reserved_for_identifier(keyword: Keyword),
        is_table_alias(keyword: &Keyword, parser: &mut Parser),
        allow_extract_custom(),
        allow_extract_single_quotes(),
        supports_aliased_function_args(),
        supports_array_typedef_with_brackets(),
        supports_bitwise_shift_operators(),
        supports_comma_separated_trim(),
        supports_comment_optimizer_hint(),
        supports_empty_projections(),
        supports_factorial_operator(),
        supports_filter_during_aggregation(),
        supports_geometric_types(),
        supports_group_by_expr(),
        supports_interval_options(),
        supports_left_associative_joins_without_parens(),
        supports_named_fn_args_with_colon_operator(),
        supports_named_fn_args_with_expr_name(),
        supports_notnull_operator(),
        supports_order_by_using_operator(),
        supports_select_wildcard_with_alias(),
        supports_xml_expressions(),
    }
}
