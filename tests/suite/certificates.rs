//! Servers and clients whose certificates were made by their vendor's manual.

use tempfile::TempDir;

use crate::support::{Db, OwnMysql, OwnPostgres, Project, certificates, create_parts};

fn assert_status(url: &str, status: i32) {
    let project = Project::empty();
    project.configure(&[("erp", &format!("'{url}'")), ("dwh", "sqlite:dwh.db")], "");
    project.copy("copy", "dwh.mirror", "erp.part", "");
    println!("{url}");
    project.call(&["run"]).exited(status);
}

fn serve(server: &OwnPostgres, name: &str) -> Db {
    server.while_stopped(&format!(
        r#"cp {name}.crt data/server.crt; cp {name}.key data/server.key; chmod 600 data/server.key
           printf "ssl = on\nssl_ca_file = '../root.crt'\n" >data/postgresql.auto.conf
           printf 'hostssl all client 127.0.0.1/32 cert\nhost all postgres 127.0.0.1/32 trust\n' >data/pg_hba.conf"#
    ))
}

#[test]
fn postgres_checks_them_as_libpq_does() {
    let server = OwnPostgres::start(18, &[]);
    certificates::make_in(server.folder());
    let db = serve(&server, "server");
    create_parts(&db, 1);
    db.execute("create user client; grant select on part to client");
    let url = |user: &str, host: &str, parameters: &str| {
        format!(
            "{}?{}",
            db.url_as(user).replace("127.0.0.1", host),
            parameters.replace('@', &server.folder().to_string_lossy())
        )
    };
    for (user, host, parameters, status) in [
        ("postgres", "127.0.0.1", "sslmode=verify-ca&sslrootcert=@/root.crt", 0),
        ("postgres", "127.0.0.1", "sslmode=verify-ca&sslrootcert=@/stranger.crt", 1),
        ("postgres", "127.0.0.1", "sslmode=verify-full&sslrootcert=@/root.crt", 1),
        ("postgres", "localhost", "sslmode=verify-full&sslrootcert=@/root.crt&ssl_max_protocol_version=TLSv1.2", 0),
        ("postgres", "localhost", "sslmode=verify-full&sslrootcert=@/root.crt&sslnegotiation=direct", 0),
        ("postgres", "localhost", "sslmode=verify-ca&sslrootcert=@/root.crt&sslcrl=@/revoked.crl", 1),
        ("client", "localhost", "sslmode=require&sslcert=@/client.crt&sslkey=@/client.key", 0),
        ("client", "localhost", "sslmode=require&sslcert=@/client.crt&sslkey=@/client.key&sslcertmode=disable", 1),
    ] {
        assert_status(&url(user, host, parameters), status);
    }
    serve(&server, "forged");
    assert_status(&url("postgres", "localhost", "sslmode=require"), 0);
    assert_status(&url("postgres", "localhost", "sslmode=verify-ca&sslrootcert=@/root.crt"), 1);
}

#[test]
fn mysql_checks_them_and_stays_encrypted() {
    let folder = TempDir::new().unwrap();
    certificates::make_in(folder.path());
    let in_folder = |text: &str| text.replace('@', &folder.path().to_string_lossy());
    let options = ["--ssl-cert=@/server.crt", "--ssl-key=@/server.key", "--ssl-ca=@/root.crt"].map(in_folder);
    let server = OwnMysql::start(&options.each_ref().map(String::as_str));
    let db = server.database();
    create_parts(&db, 10_000);
    let user = |condition: &str| {
        let url = db.user_url(&format!(
            "grant select on part to {{user}}; alter user {{user}} identified by 'pass' require {condition}"
        ));
        url.replacen('@', ":pass@", 1)
    };
    let [needs_tls, needs_certificate] = ["ssl", "x509"].map(user);
    for (url, host, parameters, status) in [
        (&needs_tls, "127.0.0.1", "", 0),
        (&needs_tls, "127.0.0.1", "ssl-ca=@/root.crt&compress=1", 0),
        (&needs_tls, "127.0.0.1", "ssl-ca=@/stranger.crt", 1),
        (&needs_tls, "127.0.0.1", "ssl-ca=@/root.crt&ssl-verify-server-cert=1", 1),
        (&needs_tls, "localhost", "ssl-ca=@/root.crt&ssl-mode=verify_identity&tls-version=TLSv1.2", 0),
        (&needs_tls, "localhost", "ssl-ca=@/root.crt&ssl-crl=@/revoked.crl", 1),
        (&needs_certificate, "localhost", "ssl-cert=@/client.crt&ssl-key=@/client.key", 0),
        (&needs_certificate, "localhost", "", 1),
    ] {
        assert_status(&format!("{}?{}", url.replace("127.0.0.1", host), in_folder(parameters)), status);
    }
}
