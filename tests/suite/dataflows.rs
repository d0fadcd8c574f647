//! Imported dataflows give the rows that Data Services would, or say what is left to do.

use crate::support::{Db, Project};

const ROWS: &str = "create table t (id int primary key, s varchar(40));
    insert into t values (1, '12.70'), (2, 'a[b'), (3, null)";
const READ: &str = "READ TABLE DB.PUBLIC.T OUTPUT(T);";

/// Also gives what is left to do.
fn import(name: &str, export: &str, db: &Db) -> (Project, Vec<String>) {
    let project = Project::empty();
    project.write(name, export);
    project.set_env("DB_URL", &db.url);
    let report = project.succeeds(&["import", name, "--out", ".", "--json"]).json();
    (project, serde_json::from_value(report["unconverted"].clone()).unwrap())
}

fn dataflow(objects: &str, nodes: &str, db: &Db) -> (Project, Vec<String>) {
    let export =
        format!("#__AW_Product_Version '14.2';\n{objects}\nCREATE DATAFLOW DF::'1'() BEGIN {READ} {nodes} END");
    import("job.atl", &export, db)
}

fn mapping(objects: &str, value: &str, ty: &str, db: &Db) -> (Project, Vec<String>) {
    let nodes = format!(
        "CREATE VIEW Q(ID INT, V {ty}) AS SELECT T.ID, {value} FROM T;
         LOAD TABLE DB.PUBLIC.COPY INPUT(Q) SET(\"loader_load_choice\" = 'replace');"
    );
    dataflow(objects, &nodes, db)
}

#[track_caller]
fn mapped(objects: &str, value: &str, ty: &str) -> String {
    let db = Db::postgres();
    db.execute(ROWS);
    db.execute("create table prices (id int, since int, price int); insert into prices values (1, 1, 30), (1, 2, 20), (1, 3, 25), (2, 1, null)");
    let (project, todo) = mapping(objects, value, ty, &db);
    assert!(todo.is_empty(), "{todo:?}");
    project.run();
    db.value("select string_agg(coalesce(v::text, 'NULL'), ', ' order by id) from copy")
}

#[test]
fn conversions_are_lenient_and_formats_keep_their_meaning() {
    let moment = "to_date('2026.03.05 17:20:30.123456789', 'yyyy.mm.dd hh:mi:ss.ff')";
    for (value, ty, wanted) in [
        ("cast(T.S, 'int')", "INT", "12, NULL, NULL"),
        ("ltrim_blanks(T.S)", "DECIMAL(5, 1)", "12.7, NULL, NULL"),
        ("upper(T.S)", "VARCHAR(2)", "12, A[, NULL"),
        (r"index(T.S, '\\[', 1)", "INT", "NULL, 2, NULL"),
        (&format!("ifthenelse(T.ID = 1, {moment}, NULL)"), "DATETIME", "2026-03-05 17:20:30.123456, NULL, NULL"),
        (&format!("to_char({moment}, 'HH')"), "VARCHAR(9)", "17, 17, 17"),
        ("to_date('5/3/2026', 'dd/mm/yyyy')", "VARCHAR(10)", "2026.03.05, 2026.03.05, 2026.03.05"),
    ] {
        assert_eq!(mapped("", value, ty), wanted, "{value}");
    }
}

#[test]
fn a_lookup_gives_one_match_or_its_default() {
    for (policy, order, wanted) in [("MAX", "", "30"), ("MIN", "", "20"), ("MAX", ", [SINCE]", "25")] {
        let call = format!(
            "__AL_LOOKUPEX_TRAN lookup_ext([DB.PUBLIC.PRICES, 'NO_CACHE', '{policy}'], [PRICE], [-1], [ID, '=', ID]{order})
             SET(\"run_as_separate_process\" = 'no')"
        );
        assert_eq!(mapped("", &call, "INT"), format!("{wanted}, NULL, -1"));
    }
}

#[test]
fn a_script_function_follows_its_branches() {
    let function = "CREATE FUNCTION F($S VARCHAR(40) IN, $N INT IN) RETURNS VARCHAR(9)
        DECLARE $Size INT; $Short VARCHAR(2);
        BEGIN
          IF (($S = NULL)) RETURN 'none';
          $Size = $N + 1.9;
          IF (length($S) > 3) BEGIN $Short = $S; $Size = $Size * 10; END
          ELSE IF ($N = 2) $Short = 'x'; ELSE RETURN 'never';
          RETURN $Short || ':' || $Size;
        END";
    assert_eq!(mapped(function, "F(T.S, T.ID)", "VARCHAR(9)"), "12:20, x:3, none");
}

#[test]
fn what_would_give_other_values_is_listed() {
    let looping = "CREATE FUNCTION F($N INT IN) RETURNS INT BEGIN WHILE ($N < 9) BEGIN $N = $N * 2; END RETURN $N; END";
    let doubling =
        format!("CREATE FUNCTION F($N INT IN) RETURNS INT BEGIN {} RETURN $N; END", "$N = $N + $N;".repeat(60));
    for (objects, value, said) in [
        (looping, "F(T.ID)", "WHILE"),
        (&doubling, "F(T.ID)", "too long"),
        ("", "to_date(T.S, 'dd.mm.yy')", "century"),
        ("", "to_char(T.ID, '099')", "format"),
        ("", "lookup_ext([DB.PUBLIC.P, 'NO_CACHE', 'MAX'], [A, B], [1, 2], [ID, '=', T.ID])", "lookup_ext"),
    ] {
        let (_, todo) = mapping(objects, value, "INT", &Db::sqlite());
        assert!(todo.concat().contains(said), "{todo:?}");
    }
}

#[test]
fn a_validation_sends_rows_where_its_rules_say() {
    let rule = |is_enabled: bool, check: &str, action: &str| {
        format!(r#"<Rule Enabled="{is_enabled}"><Expression><Custom>{check}</Custom></Expression>{action}</Rule>"#)
    };
    let nodes = |action: &str| {
        let rules = [
            rule(true, "T.S IS NOT NULL", action),
            rule(true, "T.ID != 2", "<Action>Both</Action>"),
            rule(false, "1 = 0", ""),
        ];
        format!(
            "CALL TRANSFORM Validation() INPUT(T) OUTPUT(V_Pass(), V_Fail(ID INT)) SET(\"rules\" = '<Rules>{}</Rules>');
             LOAD TABLE DB.PUBLIC.GOOD INPUT(V_Pass); LOAD TABLE DB.PUBLIC.BAD INPUT(V_Fail);",
            rules.concat()
        )
    };
    let db = Db::postgres();
    db.execute(ROWS);
    let (project, todo) = dataflow("", &nodes("<Action>Fail</Action>"), &db);
    assert!(todo.is_empty(), "{todo:?}");
    project.run_with(&[]);
    assert_eq!([db.lines("select id from good"), db.lines("select id from bad")], [["1", "2"], ["2", "3"]]);
    let todo = dataflow("", &nodes(r#"<Action sendTo="1" substOnFail="true"/>"#), &db).1.concat();
    assert!(todo.contains("`send_to`") && todo.contains("`substitute`"), "{todo}");
}

#[test]
fn the_transforms_before_a_target_show_its_mode() {
    let table = "CREATE TABLE DB.PUBLIC.T(ID INT, S VARCHAR(40)) PRIMARY KEY (ID);";
    for (second, mode) in [("Map_Operation", "upsert"), ("History_Preserving", "history")] {
        let nodes = format!(
            "CALL TRANSFORM Table_Comparison() INPUT(T) OUTPUT(A()); CALL TRANSFORM {second}() INPUT(A) OUTPUT(B());
             LOAD TABLE DB.PUBLIC.COPY INPUT(B);"
        );
        let (project, todo) = dataflow(table, &nodes, &Db::sqlite());
        let flow = project.read("flows/df.yaml").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(flow.contains(&format!("mode: {mode} key: - id")), "{flow}");
        assert!(todo[0].contains("Table_Comparison") && todo[1].contains(second), "{todo:?}");
    }
}

fn from_file(options: &[(&str, &str)], db: &Db) -> (Project, Vec<String>) {
    let attribute = |(name, value): &(&str, &str)| format!(r#"<DIAttribute name="{name}" value="{value}"/>"#);
    let export = format!(
        r#"<DataIntegratorExport><DIFlatFileDatastore name="FF">
        <DISchema><DIElement name="S" datatype="VARCHAR" size="9"/><DIElement name="AT" datatype="DATETIME"/></DISchema>
        <DIAttributes><DIAttribute name="skip_row_header" value="no"/>{}</DIAttributes></DIFlatFileDatastore>
        <DIDataflow name="DF"><DITransforms>
        <DIFileSource formatName="FF" filename="in.txt"><DIOutputView name="FF"/></DIFileSource>
        <DICase><DIInputView name="FF"/><DIOutputView name="Case_b"/><DIOutputView name="Case_rest"/>
          <DIBranch label="b"><DIExpression expr="FF.S = 'b'"/></DIBranch><DIBranch label="rest" isDefault="true"/></DICase>
        <DIDatabaseTableTarget datastoreName="DB" tableName="REST"><DIInputView name="Case_rest"/></DIDatabaseTableTarget>
        </DITransforms></DIDataflow></DataIntegratorExport>"#,
        options.iter().map(attribute).collect::<String>()
    );
    import("job.xml", &export, db)
}

#[test]
fn a_file_is_read_as_its_format_says() {
    let db = Db::postgres();
    let options =
        [("locale_codepage", "cp1252"), ("datetime_format", "dd/mm/yyyy hh24:mi:ss"), ("row_delimiter", r"\n")];
    let (project, todo) = from_file(&options, &db);
    assert!(todo.is_empty(), "{todo:?}");
    project.write("files/in.txt", b"\xe4,01/02/2026 17:05:09\nb,01/02/2026 00:00:00\n");
    project.run();
    assert_eq!(db.lines("select s, at::text from rest"), ["ä|2026-02-01 17:05:09"]);
    for option in [
        ("row_delimiter", "~"),
        ("locale_codepage", "ebcdic"),
        ("datetime_format", "yyddd"),
        ("reader_include_filename", "yes"),
    ] {
        let (_, todo) = from_file(&[option], &db);
        assert!(todo.concat().contains(option.0), "{todo:?}");
    }
}
