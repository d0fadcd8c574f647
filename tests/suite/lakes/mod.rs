//! Delta Lake tables, which the `deltalake` package writes and reads back.
