//! OData services as sources, in both versions.

mod extractors;
mod server;

use crate::support::{Db, Project};
use server::Server;

const LOADED: &str = r#"select "Plant", "No", "Name", cast(round("Price" * 100) as int) from items"#;

fn in_each_version(test: impl Fn(&Project, &Server, &Db)) {
    for version in [2, 4] {
        let server = Server::start(version);
        let dst = Db::postgres();
        let project = Project::empty();
        project.configure(&[("sap", &server.url), ("dst", &dst.url)], "");
        (1..=10).for_each(|number| server.state().put("A'1", number, Some("bolt"), number * 150));
        server.state().put("a'1", 1, Some("BOLT"), 5);
        server.state().put("B", 1, None, 7);
        test(&project, &server, &dst);
    }
}

fn change(server: &Server) {
    let mut state = server.state();
    state.put("A'1", 1, Some("nut"), 1);
    state.put("C&D", 12, Some("new"), 2);
    state.delete("A'1", 2);
    state.rows_sent = 0;
}

#[test]
fn an_entity_set_is_kept_in_step_by_comparing() {
    in_each_version(|project, server, dst| {
        project.copy("items", "dst.items", "sap.items", "");
        assert_eq!(project.run(), (12, 0, 0));
        assert_eq!(dst.value(r#"select "Price", "Day" from items where "No" = 3"#), "4.5|1970-01-04");
        change(server);
        server.state().outages = 2;
        assert_eq!(project.run(), (1, 1, 1));
        assert_eq!(dst.lines(LOADED), server.state().lines());
    });
}

#[test]
fn delta_links_name_the_rows_that_are_read() {
    for sql in ["select * from sap.items", "select *, upper(name) as loud from sap.items where length(plant) < 9"] {
        in_each_version(|project, server, dst| {
            project.query("items", "dst.items", sql, "delta: cdc");
            assert_eq!(project.run(), (12, 0, 0));
            change(server);
            let outcome = project.run_with(&[]);
            assert_eq!((outcome.changes(), outcome.rows_read()), ((1, 1, 1), 2));
            assert_eq!(server.state().rows_sent, 3 + 3);
            assert_eq!(project.run_with(&[]).rows_read(), 0);

            server.state().delete("B", 1);
            server.state().expire_tokens();
            assert_eq!(project.run_with(&[]).says("no delta").changes(), (0, 0, 1));
            server.state().put("B", 2, None, 1);
            assert_eq!(project.run_with(&[]).rows_read(), 1);
            assert_eq!(dst.lines(LOADED), server.state().lines());
            project.succeeds(&["status"]).never_says("hunter2");
        });
    }
}

#[test]
fn a_row_that_leaves_the_filter_or_a_group_is_noticed() {
    in_each_version(|project, server, dst| {
        project.query("dear", "dst.dear", "select * from sap.items where price > 1", "delta: cdc");
        let totals = "select plant, count(*) as n from sap.items group by plant";
        project.query("totals", "dst.totals", totals, "delta: cdc, key: [plant]");
        project.run_with(&[]);
        change(server);
        assert_eq!(project.run_with(&[]).changes_in("dst.dear"), (0, 0, 2));
        assert_eq!(dst.lines("select * from totals"), ["A'1|9", "B|1", "C&D|1", "a'1|1"]);
        server.state().rows_sent = 0;
        project.run_with(&[]);
        assert_eq!(server.state().rows_sent, 0);
    });
}

#[test]
fn columns_and_filters_are_pushed_and_keep_their_meaning() {
    in_each_version(|project, server, dst| {
        let sql = "select plant, no from sap.items where name = 'bolt' and (no < 3 or 13.5 < price)";
        project.query("items", "dst.items", sql, "mode: replace, pushdown: source");
        project.succeeds(&["explain"]).says("$select=Plant,No,Name,Price&$filter=(Name eq 'bolt' and (No lt 3");
        for (refuses_filters, rows_sent) in [(false, 4), (true, 12)] {
            server.state().refuses_filters = refuses_filters;
            server.state().rows_sent = 0;
            project.run();
            assert_eq!(dst.lines("select * from items"), ["A'1|1", "A'1|10", "A'1|2"]);
            assert_eq!(server.state().rows_sent, rows_sent);
        }
        project.query("items", "dst.items", "select plant, no from sap.items where name > 'a'", "mode: replace");
        project.succeeds(&["explain"]).says("text by `=` alone");
    });
}

#[test]
fn no_link_to_another_host_is_followed() {
    in_each_version(|project, server, dst| {
        let other = Server::start(4);
        let address = other.url.split(['@', '?']).nth(1).unwrap();
        server.state().link_root = Some(format!("http://{address}/"));
        project.copy("items", "dst.items", "sap.items", "");
        project.fails(&["run"]).says("follows only those to").never_says("hunter2");
        assert!(other.state().requests.is_empty() && dst.user_tables().is_empty());
    });
}

#[test]
fn mistakes_are_named() {
    in_each_version(|project, server, dst| {
        project.copy("items", "dst.items", "sap.item", "");
        project.refuses(&["check"]).says("did you mean").says("Items");
        project.copy("items", "sap.items", "sap.items", "");
        project.refuses(&["check"]).says("a service can only be read");
        project.copy("items", "dst.items", "sap.items", "");
        project.configure(&[("sap", &server.url.replace("hunter2", "hunter3")), ("dst", &dst.url)], "");
        project.fails(&["run"]).says("Who are you?").never_says("hunter3");
    });
}
