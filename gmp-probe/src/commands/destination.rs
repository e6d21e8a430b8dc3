//! Where results go: stdout, or the file of `--output`.

use crate::recording::{NewFile, is_recording};
use anyhow::{Context, Result, ensure};
use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Seek, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, OpenOptionsExt},
    },
    path::Path,
};

pub struct Destination {
    out: BufWriter<Box<dyn Write>>,
    name: String,
    origin: Origin,
}

enum Origin {
    /// Stdout, a pipe, a device, or a file that has been emptied.
    Stream,
    New {
        _removed_if_empty: NewFile,
    },
    /// It is emptied at the first write, so a run that fails before then leaves it as it was.
    Replaced(File),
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
        let out: Box<dyn Write> =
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
        if let Origin::Replaced(file) = &self.origin {
            file.set_len(0).map_err(|error| self.named(error))?;
            self.origin = Origin::Stream;
        }
        self.out.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| self.named(error))
    }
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
    let mut file =
        File::options().read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a file");
    ensure!(!is_recording(&file), "it is a recording, which would be lost; give another name");
    file.rewind()?;
    Ok((file.try_clone()?, Origin::Replaced(file)))
}
