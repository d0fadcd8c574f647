//! Folders of files in object stores and on SFTP servers.

#[allow(dead_code)]
pub mod servers;

#[test]
fn the_servers_keep_what_they_are_given() {
    for objects in [servers::S3::folder().objects, servers::Azure::folder().objects] {
        objects.write("a b+%20.csv", b"id");
        assert_eq!((objects.names(), objects.read("a b+%20.csv")), (vec!["a b+%20.csv".into()], b"id".into()));
    }
}
