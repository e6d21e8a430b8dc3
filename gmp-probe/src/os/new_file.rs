//! Creates a file safely, as root, for the user who called sudo.

use super::SudoCaller;
use anyhow::{Context, Result};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

/// If nothing is ever written to it, it is removed again, so that a failed command can be repeated.
pub struct NewFile {
    file: File,
    path: PathBuf,
}

impl NewFile {
    /// With mode 0600. It fails with `AlreadyExists` if the name is taken, even by a dangling
    /// symlink. Errors name the path and the remedy.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        let file = Self { file: file.map_err(|error| explain(path, &error))?, path: path.into() };
        if let Some(caller) = SudoCaller::find()
            && let Err(error) = fchown(&file.file, Some(caller.uid), Some(caller.gid))
        {
            log::warn!("{} stays root's: {error}", path.display());
        }
        Ok(file)
    }

    /// Creates it with this content.
    pub fn write(path: &Path, content: &[u8]) -> Result<()> {
        let file = Self::create(path)?;
        file.file().write_all(content).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        // Days may have passed, and the name may be another file's by now.
        if let (Ok(own), Ok(named)) = (self.file.metadata(), self.path.symlink_metadata())
            && own.len() == 0
            && (own.dev(), own.ino()) == (named.dev(), named.ino())
        {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn explain(path: &Path, error: &io::Error) -> io::Error {
    let problem = match error.kind() {
        io::ErrorKind::AlreadyExists if path.is_dir() => "it is a directory; name a file".into(),
        io::ErrorKind::AlreadyExists => "it exists already; remove it or give another name".into(),
        io::ErrorKind::NotFound => "its directory does not exist".into(),
        _ => format!("{error}; choose another place"),
    };
    io::Error::new(error.kind(), format!("cannot create {}: {problem}", path.display()))
}
