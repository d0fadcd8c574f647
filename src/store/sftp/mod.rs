//! SFTP servers.
