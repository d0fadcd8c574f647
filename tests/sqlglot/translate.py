"""Translates a JSON list of queries from `hana`, `oracle` or `mssql` to PostgreSQL, with sqlglot.

sqlglot keeps the syntax and not always the meaning, so the rules here put back what the manuals say.
"""

import json
import re
import sys

import sqlglot
from sqlglot import exp

Node = exp.Expr
# PostgreSQL's text cannot hold character 0.
LOWEST_CHARACTER = "chr(1)"

# sqlglot would change these functions' meaning, so it gets them under names that it does not know.
MODELLED = {
    "oracle": "TO_CHAR|TO_NUMBER|TO_TIMESTAMP|TRUNC|ROUND|ADD_MONTHS|NUMTODSINTERVAL|INSTR|SUBSTR4?|TRANSLATE|RPAD|ASCII|"
    r"ASCIISTR|UNISTR|LENGTHB|LOG|REGEXP_\w+|STANDARD_HASH|UTL_\w+\.\w+",
    "mssql": "CHARINDEX|HASHBYTES|REPLICATE|SPACE|UNICODE|SUBSTRING|LOG|LOG10|ATN2",
    "hana": r"TO_\w+|ADD_\w+|ROUND|MOD|LENGTH|LOCATE|UNICODE|NCHAR|LOG|YEAR|MONTH|DAYOF\w+|HOUR|MINUTE|SECOND|WEEKDAY",
}
# sqlglot has no dialect for HANA, so what PostgreSQL's grammar lacks is spelled anew.
HANA_SPELLINGS = {
    " LIKE_REGEXPR ": ' COLLATE "C" ~ ',
    r"(REGEXPR\(N?'(?:[^']|'')*') IN ": r"\1, ",
    r" WITH (N?'(?:[^']|'')*') OCCURRENCE (ALL|1)": r", \1, '\2'",
    " OCCURRENCE ": ", ",
    r" GROUP 1\)": ", 1, 1)",
    "ROUND_HALF_UP|ROUND_DOWN": r"'\g<0>'",
    r"\\z": r"\\Z",
    r"(?<![\w'])N'": "'",
    r"\(\?-i:": "(?:",
    r"\bX'(\w*)'": r"decode('\1', 'hex')",
    r"VARBINARY\(\d+\)": "bytea",
}


def call(name: str, *args: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(args))


def postgres(sql: str) -> Node:
    return sqlglot.parse_one(sql, read="postgres")


def null_if_empty(text: Node) -> Node:
    return call("NULLIF", text, exp.Literal.string(""))


def oracle(node: Node) -> Node:
    if isinstance(node, exp.Column) and node.name == "BINARY_DOUBLE_INFINITY":
        return postgres("cast('Infinity' as float8)")
    if isinstance(node, exp.Chr):
        return postgres(LOWEST_CHARACTER)
    if isinstance(node, exp.Literal) and node.is_string and not node.this:
        return exp.Null()
    if isinstance(node, exp.DPipe):
        return null_if_empty(call("concat", node.this, node.expression))
    if isinstance(node, exp.Replace):
        return null_if_empty(call("replace", node.this, node.expression, call("concat", node.args["replacement"])))
    if isinstance(node, exp.Trim | exp.Substring):
        return null_if_empty(node.copy())
    if isinstance(node, exp.Div):
        return call("quotient", node.this, node.expression)
    if isinstance(node, exp.Mod):
        return call("remainder", node.this, node.expression)
    if isinstance(node, exp.StrToTime):
        return exp.cast(node.this, "timestamp")
    return node


def hana(node: Node) -> Node:
    if isinstance(node, exp.Cast) and node.to.is_type("smallint", "int", "bigint"):
        return exp.cast(call("trunc", exp.cast(node.this, "decimal")), node.to)
    return node


def like_as_pattern(like: str) -> str:
    """Turns a pattern of SQL Server's LIKE, which has sets in brackets and `!` as its escape, into a regular expression."""
    pattern, is_in_set = "^", False
    for escaped, sign in re.findall("!(.)|(.)", like, re.DOTALL):
        if sign in ("[", "]") or (is_in_set and sign):
            is_in_set = sign != "]"
            pattern += sign.replace("\\", "\\\\")
        else:
            pattern += {"%": ".*", "_": "."}.get(sign) or re.escape(escaped or sign)
    return pattern + "$"


def mssql(node: Node) -> Node:
    if isinstance(node, exp.Anonymous) and node.name == "NCHAR":
        return call("chr", call("greatest", node.expressions[0], exp.Literal.number(1)))
    if isinstance(node, exp.Escape):
        return node.this
    if isinstance(node, exp.Like):
        pattern = exp.Literal.string(like_as_pattern(node.expression.this.name))
        return call("textregexeq", exp.cast(node.this, "text"), pattern)
    if isinstance(node, exp.Convert) and node.args["style"].this == "121":
        return call("iso", node.expression)
    if isinstance(node, exp.National):
        return exp.cast(exp.Literal.string(node.this), "text")
    if isinstance(node, exp.Column) and node.name == "0x":
        return postgres("cast('' as bytea)")
    if isinstance(node, exp.DataType) and node.is_type("nvarchar", "varchar") and "MAX" in node.sql().upper():
        return exp.DataType.build("text")
    if isinstance(node, exp.DataType) and node.is_type("varbinary"):
        return exp.DataType.build("varbinary")
    if isinstance(node, exp.DataType) and node.is_type("float"):
        return exp.DataType.build("double")
    if isinstance(node, exp.Cast) and node.to.is_type("bit"):
        return call("to_bit", exp.cast(node.this, "bigint"))
    total = node.this if isinstance(node, exp.Window) else node
    is_whole_sum = isinstance(total, exp.Sum) and isinstance(total.this, exp.Cast) and total.this.to.is_type("bigint")
    if is_whole_sum and not (node is total and isinstance(node.parent, exp.Window)):
        return exp.cast(node, "bigint")
    if isinstance(node, exp.Length):
        return call("length", call("rtrim", node.this))
    if isinstance(node, exp.Anonymous) and node.name == "DATALENGTH" and "_UTF8" in node.sql():
        return call("octet_length", *node.expressions)
    if isinstance(node, exp.Convert) and node.args["style"].this == "2":
        return call("encode", node.expression, exp.Literal.string("hex"))
    if isinstance(node, exp.Round) and node.args.get("truncate"):
        return call("trunc", node.this, node.args["decimals"])
    if isinstance(node, exp.Extract) and node.name.lower() == "microsecond":
        return call("mod", node.copy(), exp.Literal.number(1_000_000))
    if isinstance(node, exp.Extract) and node.name.lower() == "second":
        return call("floor", node.copy())
    if isinstance(node, exp.Extract) and node.name.lower() == "dayofyear":
        return exp.Extract(this=exp.var("doy"), expression=node.expression)
    if isinstance(node, exp.DateAdd):
        return call("dateadd", exp.Literal.string(node.unit.name), node.expression, node.this)
    return node


def translate(query: str, dialect: str) -> dict[str, str]:
    read, rule = {"hana": ("postgres", hana), "oracle": ("oracle", oracle), "mssql": ("tsql", mssql)}[dialect]
    for old, new in HANA_SPELLINGS.items() if dialect == "hana" else ():
        query = re.sub(old, new, query)
    query = re.sub(rf"\b({MODELLED[dialect]})\(", lambda name: f"own_{name[1].replace('.', '_')}(", query)
    query = query.replace(" OPTION (MAXRECURSION 0)", "")
    try:
        tree = sqlglot.parse_one(query, read=read)
    except sqlglot.errors.SqlglotError as error:
        return {"error": str(error)}
    # Arguments come before the calls that hold them.
    for node in reversed(list(tree.walk())):
        if (changed := rule(node)) is not node:
            node.replace(changed)
    for ctes in tree.find_all(exp.With):
        ctes.set("recursive", True)
    return {"sql": tree.sql("postgres", unsupported_level=sqlglot.ErrorLevel.IGNORE)}


if __name__ == "__main__":
    json.dump([translate(query, sys.argv[1]) for query in json.load(sys.stdin)], sys.stdout)
