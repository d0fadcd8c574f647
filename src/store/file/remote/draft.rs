//! The next version of a remote file. It is written to a local temporary file, and sent once it is whole.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use super::RemoteFolder;
use super::server::{Replaces, Upload, wait};
use crate::error::{Error, Fault, Result};

pub struct RemoteDraft {
    folder: Arc<RemoteFolder>,
    name: String,
    replaces: Replaces,
    content: File,
    upload: Option<Box<dyn Upload>>,
}

impl RemoteDraft {
    pub fn new(folder: &Arc<RemoteFolder>, name: &str, replaces: Replaces, content: File) -> RemoteDraft {
        RemoteDraft { folder: folder.clone(), name: name.into(), replaces, content, upload: None }
    }

    fn cannot_write(&self, error: Error) -> Error {
        error.context(format!("cannot write {}", self.folder.url_of(&self.name).display()))
    }

    pub fn output(&self) -> Result<File> {
        Ok(self.content.try_clone()?)
    }

    /// Has the draft take a name that no other run uses, in place of the target's. This must come before `save`.
    pub fn redirect(&mut self, name: &str) {
        self.name = name.into();
        self.replaces = Replaces::Anything;
    }

    pub fn save(&mut self) -> Result<()> {
        self.content.rewind()?;
        let upload = wait(self.folder.server.upload(&self.folder.path_of(&self.name), self.output()?));
        self.upload = Some(upload.map_err(|error| self.cannot_write(error))?);
        Ok(())
    }

    /// Returns `false` if another file has taken the place of the one that the draft goes on from.
    ///
    /// No error is transient, since the flow's other targets may have committed, and so may this one.
    pub fn try_commit(&mut self) -> Result<bool> {
        let upload = self.upload.as_mut().ok_or_else(|| Error::internal("a draft was not saved"))?;
        let published = wait(upload.publish(&self.replaces));
        if let Ok(true) = published {
            self.upload = None;
        }
        published.map_err(|error| match error.is_transient() {
            true => self
                .cannot_write(error)
                .blame(Fault::Run)
                .instead("see whether the file was written, before you run again"),
            false => self.cannot_write(error),
        })
    }

    pub fn lost_race(&self) -> Error {
        self.cannot_write(Error::run("another run or program has changed it meanwhile").without_values())
            .hint("nothing was overwritten; run the flow again")
    }

    pub fn commit(mut self) -> Result<()> {
        if self.try_commit()? { Ok(()) } else { Err(self.lost_race()) }
    }
}

impl Drop for RemoteDraft {
    fn drop(&mut self) {
        if let Some(mut upload) = self.upload.take() {
            _ = wait(async {
                upload.abandon().await;
                Ok(())
            });
        }
    }
}
