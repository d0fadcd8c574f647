//! Each parameter of a database's own client is followed, or refused by its name.

use std::net::TcpListener;

use crate::support::{Db, Outcome, OwnMysql, OwnPostgres, Project, create_parts, servers};

fn copying(db: &Db) -> Project {
    create_parts(db, 1);
    let project = Project::empty();
    project.copy("copy", "dwh.mirror", "erp.part", "");
    project
}

fn run_from(project: &Project, url: &str) -> Outcome {
    println!("{url}");
    project.configure(&[("erp", &format!("'{url}'")), ("dwh", "sqlite:dwh.db")], "");
    project.call(&["run"])
}

#[test]
fn libpqs_parameters() {
    let db = Db::postgres();
    let project = copying(&db);
    let harmless = "keepalives_count=3&gssencmode=prefer&client_encoding=latin1&fallback_application_name=etl&sslsni=0";
    run_from(&project, &format!("{}?{harmless}&ssl_min_protocol_version=TLSv1.3&connect_timeout=0", db.url)).exited(0);
    for refused in ["gssencmode=require", "require_auth=scram-sha-256", "sslpassword=s3cret", "replication=database"] {
        let name = refused.split('=').next().unwrap();
        run_from(&project, &format!("{}?{refused}", db.url)).exited(2).says(name).never_says("s3cret");
    }
    let refuses_tls = db.user_url("grant refuses_tls to {user}; grant select on part to {user}");
    run_from(&project, &refuses_tls).exited(0);
    run_from(&project, &format!("{refuses_tls}?ssl=true")).exited(1);
    project.set_env("PGREQUIRESSL", "1");
    run_from(&project, &refuses_tls).exited(1);
    project.set_env("PGREQUIREPEER", "postgres");
    run_from(&project, &db.url).exited(2).says("PGREQUIREPEER");
}

#[test]
fn a_service_comes_between_the_url_and_the_variables() {
    let db = Db::postgres();
    let project = copying(&db);
    let address = servers::postgres();
    let (host, port) = address.split_once(':').unwrap();
    let own = format!("[erp]\nhost={host}\nport={port}\n# Comment\ndbname={}\nuser=nobody", db.name);
    project.write(".pg_service.conf", format!("[other]\ndbname=absent\n{own}\n[typo]\ns3cret\n"));
    project.set_env("PGDATABASE", "absent");
    run_from(&project, "postgres://postgres@/?service=erp").exited(0);
    run_from(&project, "postgres://postgres@/?service=typo").exited(2).says(".pg_service.conf:10").never_says("s3cret");
    project.set_env("PGSERVICE", "absent");
    run_from(&project, &db.url).exited(2).says("the service `absent` is not defined");
}

#[test]
fn a_host_that_hangs_is_passed_over() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for db in [Db::postgres(), Db::mysql()] {
        let url = db.url.replace('@', &format!("@{},", silent.local_addr().unwrap()));
        run_from(&copying(&db), &format!("{url}?connect_timeout=3")).exited(0);
    }
}

#[test]
fn target_session_attrs_picks_among_primary_and_standby() {
    let primary = OwnPostgres::start(18, &[]);
    let standby = OwnPostgres::start(18, &[]);
    let project = Project::empty();
    project.copy("copy", "dwh.mirror", "erp.role", "delta: cdc");
    let role = |db: Db, name: &str| {
        db.execute(&format!("create table role (name text primary key); insert into role values ('{name}')"))
    };
    role(primary.connect(), "primary");
    role(standby.connect(), "standby");
    let addresses = [primary.connect(), standby.while_stopped("touch data/standby.signal")];
    let [primary_address, standby_address] = addresses.map(|db| db.url.split(['@', '/']).nth(3).unwrap().to_owned());
    let both = format!("postgres://postgres@{primary_address},{standby_address}/postgres?target_session_attrs=");
    for (wanted, role) in
        [("standby", "standby"), ("primary", "primary"), ("prefer-standby", "standby"), ("read-write", "primary")]
    {
        run_from(&project, &format!("{both}{wanted}")).exited(0);
        project.succeeds(&["preview", "copy"]).says(role);
    }
    let alone = format!("postgres://postgres@{primary_address}/postgres?target_session_attrs=");
    run_from(&project, &format!("{alone}prefer-standby")).exited(0);
    run_from(&project, &format!("{alone}read-only")).exited(1).says("target_session_attrs");
}

#[test]
fn mysqls_options_and_variables() {
    let db = Db::mysql();
    let project = copying(&db);
    run_from(&project, &format!("{}?default-character-set=latin1&SSL_MODE=required&compress=true", db.url)).exited(0);
    run_from(&project, &format!("{}?init-command=do%20no_such_function()", db.url)).exited(1).says("no_such_function");
    run_from(&project, &format!("{}?ssl-cipher=AES256-SHA", db.url)).exited(2).says("ssl-cipher");
    let needs_tls = db.user_url("grant select on part to {user}; alter user {user} identified by 'a#b' require ssl");
    project.write("my.cnf", "[mysqld]\nskip-grant-tables\n[client]\npassword = \"a#b\" # Comment\nssl\n");
    run_from(&project, &format!("{needs_tls}?defaults-file=my.cnf")).exited(0);
    run_from(&project, &format!("{needs_tls}?defaults-file=my.cnf&ssl=0")).exited(1);
    let address = servers::mysql();
    let (host, port) = address.split_once(':').unwrap();
    project.write(".env", format!("MYSQL_HOST={host}\nMYSQL_TCP_PORT={port}\n"));
    run_from(&project, &format!("mysql://root@/{}", db.name)).exited(0);
}

#[test]
fn the_servers_strongest_password_plugin() {
    let db = Db::mysql();
    let project = copying(&db);
    let login = match OwnMysql::is_mariadb() {
        true => "install soname 'auth_ed25519'; alter user {user} identified via ed25519 using password('pass')",
        false => "alter user {user} identified with caching_sha2_password by 'pass'",
    };
    let url = db.user_url(&format!("{login}; grant select on part to {{user}}"));
    run_from(&project, &url.replacen('@', ":pass@", 1)).exited(0);
    run_from(&project, &url.replacen('@', ":wrong@", 1)).exited(1);
}
