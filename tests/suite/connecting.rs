//! Reaching a server: passwords, which are never shown, and TLS.

use std::fs::{Permissions, set_permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Db, Kind, Outcome, Project, create_parts, servers, unique_name};

const PASSWORD: &str = "s3cret:/@'word";

/// A new user who may read `part`. `conditions` ends the statement that creates the user.
fn user_of(db: &Db, conditions: &str) -> String {
    let user = unique_name("user");
    db.execute(&match db.kind {
        Kind::Postgres => format!("create role {user} login {conditions}; grant select on part to {user}"),
        _ => format!("create user {user}@localhost {conditions}; grant select on part to {user}@localhost"),
    });
    user
}

fn with_parts(db: Db) -> (Project, Db) {
    create_parts(&db, 1);
    let project = Project::empty();
    project.copy("copy", "dwh.mirror", "erp.part", "");
    (project, db)
}

fn with_password(kind: Kind) -> (Project, Db, String) {
    let (project, db) = with_parts(Db::new(kind));
    let password = crate::support::literal(PASSWORD);
    let conditions = match kind {
        Kind::Postgres => format!("password {password} in role needs_password"),
        _ => format!("identified by {password}"),
    };
    let user = user_of(&db, &conditions);
    (project, db, user)
}

fn run_from(project: &Project, url: &str) -> Outcome {
    project.configure(&[("erp", &format!("\"{url}\"")), ("dwh", "sqlite:dwh.db")], "");
    project.call(&["run"])
}

/// The file of a CA that signed nothing.
fn stranger(project: &Project) -> &'static str {
    project.write("stranger.crt", rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem());
    "stranger.crt"
}

#[test]
fn a_password_is_used_and_never_shown() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let (project, db, user) = with_password(kind);
        for (password, status) in [(PASSWORD, 0), ("s3cret%3A%2F%40%27word", 0), ("s3cret-mistyped", 1)] {
            run_from(&project, &db.url_as(&format!("{user}:{password}"))).exited(status).never_says("s3cret");
            for command in [&["check"][..], &["explain"], &["explain", "--json"], &["preview", "copy"]] {
                project.call(command).exited(status).never_says("s3cret");
            }
        }
        let state = std::fs::read(project.path("dwh.db")).unwrap();
        assert!(!String::from_utf8_lossy(&state).contains("s3cret"));
    }
}

#[test]
fn a_mistake_near_a_password_does_not_show_it() {
    let (project, db) = with_parts(Db::postgres());
    let url = db.url_as("me:s3cret");
    for datastore in [
        format!("{{url: '{url}', read_onyl: true}}"),
        format!("{{url: '{url}'"),
        format!("\n    url: {url}\n      read_only: true"),
        format!("{url}?sslmdoe=require"),
        format!("{}?password=s3cret&sslmode=always", db.url),
        url.replace("postgres://", "postgress://"),
        url.replace("postgres://", "postgres:/"),
    ] {
        project.configure(&[("erp", &datastore), ("dwh", "sqlite:dwh.db")], "");
        project.refuses(&["check"]).says("downflow.yaml").never_says("s3cret");
        project.refuses(&["run", "--json"]).never_says("s3cret");
    }
    project.configure(&[("erp", "${URL}"), ("dwh", "sqlite:dwh.db")], "");
    project.write(".env", format!("URL='{url}\n"));
    project.refuses(&["check"]).says(".env").never_says("s3cret");
}

#[test]
fn a_url_with_its_password_in_another_part_is_refused_unseen() {
    let (project, _db) = with_parts(Db::sqlite());
    // A URL that was wrongly taken would reach only this socket.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = silent.local_addr().unwrap();
    let mut urls = vec![
        "sqlite:erp.db?password=s3cret".into(),
        format!("sqlite://me:s3cret@{server}/db"),
        "file:in;pwd=s3cret".into(),
        "odbc:Driver=none;Database=db?pass=s3cret".into(),
        format!("odata+http://me:1@{server}/s3cret@{server}/erp"),
        format!("odata+http://me:1@{server}#s3cret@{server}/erp"),
        format!("odata+http://{server}/erp;password=s3cret"),
    ];
    for scheme in ["postgres", "mysql", "hana", "oracle", "mssql", "trino"] {
        urls.extend([
            format!("{scheme}://me:x@{server}/db;password=s3cret"),
            format!("{scheme}://me:x@{server}/db&pwd=s3cret"),
            format!("{scheme}://me:x@{server}/db;password=s3cret@{server}"),
            format!("{scheme}://me:x@{server}/db?pass=s3cret"),
            format!("{scheme}://me:x@{server}/db?password=ab&s3cret"),
            format!("{scheme}://me:x@{server}/db?user=me;password=s3cret"),
            format!("{scheme}://me/s3cret@{server}/db"),
            format!("{scheme}://me%3As3cret@{server}/db"),
            format!("{scheme}://me:s3cret:{server}/db"),
            format!("{scheme}:///me:s3cret@{server}/db"),
        ]);
    }
    let quoted = urls.into_iter().map(|url| format!("'{url}'"));
    let cut_by_yaml = [
        format!("{{url: postgres://me:a,s3cret@{server}/db}}"),
        format!("{{url: postgres://{server}/db?password=a,s3cret}}"),
        format!("{{url:postgres://me:s3cret@{server}/db}}"),
        format!("\n    url: postgres://{server}/db\n    pass: s3cret"),
        format!("\n    url: postgres://{server}/db\n    password: *s3cret"),
        format!("\n    url: postgres://{server}/db\n    password: !s3cret"),
        format!("postgres://me:a: s3cret@{server}/db"),
    ];
    for datastore in quoted.chain(cut_by_yaml) {
        project.configure(&[("erp", &datastore), ("dwh", "sqlite:dwh.db")], "");
        println!("{datastore}");
        project.refuses(&["run"]).says("downflow.yaml:").never_says("s3cret");
    }
}

#[test]
fn a_server_that_does_not_answer_is_named() {
    let (project, _db) = with_parts(Db::sqlite());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["postgres", "mysql"] {
        let url = format!("{scheme}://me:s3cret@{}/shop?connect_timeout=1", silent.local_addr().unwrap());
        run_from(&project, &url).exited(1).says("erp").says("connect_timeout").never_says("s3cret");
    }
}

#[test]
fn postgres_reads_libpqs_variables() {
    let (project, db, user) = with_password(Kind::Postgres);
    let address = servers::postgres();
    let (host, port) = address.split_once(':').unwrap();
    project.write(".env", format!("PGHOST={host}\nPGPORT={port}\nPGDATABASE={}\n", db.name));
    project.set_env("PGUSER", &user);
    run_from(&project, "postgres://").exited(1).says("password");
    project.set_env("PGPASSWORD", PASSWORD);
    run_from(&project, "postgres://").exited(0);
    project.set_env("PGDATABASE", "absent");
    run_from(&project, &format!("postgresql:///{}", db.name)).exited(0);
}

#[test]
fn postgres_reads_a_private_password_file() {
    let (project, db, user) = with_password(Kind::Postgres);
    let address = servers::postgres();
    let password = PASSWORD.replace(':', r"\:");
    project.write(".pgpass", format!("*:*:*:other:wrong\n{address}:*:{user}:{password}\n"));
    for (mode, status) in [(0o644, 1), (0o600, 0)] {
        set_permissions(project.path(".pgpass"), Permissions::from_mode(mode)).unwrap();
        let outcome = run_from(&project, &db.url_as(&user)).exited(status);
        assert_eq!(outcome.never_says("s3cret").contains("chmod 600"), status == 1);
    }
}

#[test]
fn each_sslmode_encrypts_as_libpq_does() {
    let (project, db) = with_parts(Db::postgres());
    let [needs_tls, refuses_tls] = ["needs_tls", "refuses_tls"].map(|role| user_of(&db, &format!("in role {role}")));
    for (mode, statuses) in [("disable", [1, 0]), ("allow", [0, 0]), ("prefer", [0, 0]), ("require", [0, 1])] {
        for (user, status) in [&needs_tls, &refuses_tls].into_iter().zip(statuses) {
            run_from(&project, &format!("{}?sslmode={mode}", db.url_as(user))).exited(status);
        }
    }
    let sql = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    let step = format!("{{native: erp, sql: '{sql}'}}");
    project.flow("copy", &format!("steps: {{own: {step}}}\ntargets: [{{table: erp.encrypted, mode: append}}]"));
    for parameters in ["", "?sslmode=allow"] {
        run_from(&project, &format!("{}{parameters}", db.url)).exited(0);
    }
    assert_eq!(db.rows("select ssl from encrypted").concat(), [Some("1".into()), Some("0".into())]);
}

#[test]
fn each_sslmode_checks_the_certificate_as_libpq_does() {
    let (project, db) = with_parts(Db::postgres());
    let root = &*servers::root_certificate();
    let stranger = stranger(&project);
    for (host, mode, root, status) in [
        ("127.0.0.1", "require", stranger, 1),
        ("127.0.0.1", "verify-ca", "", 1),
        ("127.0.0.1", "verify-ca", stranger, 1),
        ("127.0.0.1", "verify-ca", root, 0),
        ("127.0.0.1", "verify-full", root, 1),
        ("localhost", "verify-full", stranger, 1),
        ("localhost", "verify-full", root, 0),
    ] {
        let url = format!("{}?sslmode={mode}&sslrootcert={root}", db.url.replace("127.0.0.1", host));
        assert_eq!(run_from(&project, &url).exited(status).contains("certificate"), status == 1, "{url}");
    }
    project.write(".postgresql/root.crt", std::fs::read(root).unwrap());
    project.set_env("PGSSLMODE", "verify-full");
    run_from(&project, &db.url).exited(1);
    run_from(&project, &db.url.replace("127.0.0.1", "localhost")).exited(0);
}

#[test]
fn each_ssl_mode_of_mysql_encrypts_and_checks() {
    let (project, db) = with_parts(Db::mysql());
    let root = &*servers::root_certificate();
    let stranger = stranger(&project);
    let needs_tls = db.url_as(&user_of(&db, "require ssl"));
    for (host, mode, root, status) in [
        ("127.0.0.1", "disabled", "", 1),
        ("127.0.0.1", "", "", 0),
        ("127.0.0.1", "REQUIRED", "", 0),
        ("127.0.0.1", "verify_ca", "", 1),
        ("127.0.0.1", "verify_ca", stranger, 1),
        ("127.0.0.1", "verify_ca", root, 0),
        ("127.0.0.1", "verify_identity", root, 1),
        ("localhost", "verify_identity", stranger, 1),
        ("localhost", "verify_identity", root, 0),
    ] {
        println!("{host} {mode} {root}");
        run_from(&project, &format!("{}?ssl-mode={mode}&ssl-ca={root}", needs_tls.replace("127.0.0.1", host)))
            .exited(status);
    }
    run_from(&project, &format!("{needs_tls}?ssl-ca=absent.crt")).exited(1).says("absent.crt");
}

#[test]
fn mysql_without_tls_is_taken_only_when_tls_is_not_required() {
    let (project, db) = with_parts(Db::mysql_at(&servers::bare_mysql()));
    run_from(&project, &db.url).exited(0);
    run_from(&project, &format!("{}?ssl-mode=required", db.url)).exited(1).says("TLS");
}
