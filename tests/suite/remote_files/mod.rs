//! Folders of files in object stores and on SFTP servers.
