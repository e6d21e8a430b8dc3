//! Where results go: stdout, or the file of `--output`.

use crate::{os::NewFile, recording::is_recording};
use anyhow::{Context, Result, ensure};
use std::{
    fs::{File, Permissions},
    io,
    io::{BufWriter, IsTerminal, Write},
    mem,
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    },
    path,
    path::{Path, PathBuf},
};
use tempfile::TempPath;

pub struct Destination {
    out: BufWriter<Box<dyn Write + Send>>,
    name: String,
    origin: Origin,
}

enum Origin {
    /// Stdout, a pipe, a device, or a file that has taken the old one's place.
    Stream,
    New {
        _removed_if_empty: NewFile,
    },
    /// It takes the old file's place at the first flush, so a failure before that loses nothing.
    Draft {
        draft: TempPath,
        replaces: PathBuf,
    },
}

impl Destination {
    pub fn stdout() -> Result<Self> {
        Self::open(None, true)
    }

    /// Only plain text may go to a terminal, and only there does it keep its colours.
    pub fn open(path: Option<&Path>, plain_text: bool) -> Result<Self> {
        let (file, origin) = match path {
            Some(path) => open_file(path)?,
            None => (io::stdout().as_fd().try_clone_to_owned()?.into(), Origin::Stream),
        };
        ensure!(
            plain_text || !file.is_terminal(),
            "this format is not for a terminal; add --output FILE, or redirect stdout"
        );
        let out: Box<dyn Write + Send> =
            if plain_text { Box::new(anstream::AutoStream::auto(file)) } else { Box::new(file) };
        let name = path.map_or("stdout".into(), |path| path.display().to_string());
        Ok(Self { out: BufWriter::new(out), name, origin })
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(
            error.kind(),
            format!("cannot write to {}: {error}; free some space, or write elsewhere", self.name),
        )
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| self.named(error))?;
        if matches!(self.origin, Origin::Draft { .. })
            && let Origin::Draft { draft, replaces } =
                mem::replace(&mut self.origin, Origin::Stream)
        {
            draft.persist(replaces).map_err(|failure| self.named(failure.error))?;
        }
        Ok(())
    }
}

pub fn reader_went_away(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let json_kind = || cause.downcast_ref::<serde_json::Error>()?.io_error_kind();
        kind.or_else(json_kind) == Some(io::ErrorKind::BrokenPipe)
    })
}

/// `| head` is no failure, and must not change the exit status.
pub fn unless_reader_left(written: Result<()>) -> Result<()> {
    written.or_else(|error| if reader_went_away(&error) { Ok(()) } else { Err(error) })
}

fn open_file(path: &Path) -> Result<(File, Origin)> {
    match NewFile::create(path) {
        Ok(new) => Ok((new.file().try_clone()?, Origin::New { _removed_if_empty: new })),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !path.is_dir() => {
            open_existing(path).with_context(|| format!("cannot write to {}", path.display()))
        }
        Err(error) => Err(error.into()),
    }
}

fn open_existing(path: &Path) -> Result<(File, Origin)> {
    let is_stream =
        |file: std::fs::Metadata| file.file_type().is_fifo() || file.file_type().is_char_device();
    // /dev/stdout and a shell's >(command) are symlinks to these.
    if path.metadata().is_ok_and(is_stream) {
        let file = File::options().write(true).open(path)?;
        ensure!(is_stream(file.metadata()?), "it changed while it was being opened");
        return Ok((file, Origin::Stream));
    }
    ensure!(!path.is_symlink(), "it is a symlink; name the file itself");
    let old = File::options().read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    let metadata = old.metadata()?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(!is_recording(&old), "it is a recording, which would be lost; give another name");
    let draft = tempfile::Builder::new()
        .prefix(".gmp-probe-")
        .tempfile_in(path::absolute(path)?.with_file_name(""));
    let (file, draft) =
        draft.context("no new file can be made beside it; write elsewhere")?.into_parts();
    file.set_permissions(Permissions::from_mode(metadata.mode() & 0o777))?;
    // Only root can give a file away, and anyone else may keep it.
    _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
    Ok((file, Origin::Draft { draft, replaces: path.into() }))
}
