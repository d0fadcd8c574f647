//! DuckDB.

pub fn open(
    _path: std::path::PathBuf,
    _settings: &super::Settings,
) -> crate::error::Result<std::rc::Rc<dyn super::Database>> {
    Err(crate::error::Error::internal("unfinished"))
}
