//! The directory of recordings, kept under its cap.

use crate::{
    os::NewFile,
    recording::{EXTENSION, file_name, is_recording},
};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use std::{
    fs::{self, DirEntry, File},
    path::PathBuf,
};

/// With the time that follows the prefix, the names sort oldest first.
const PREFIX: &str = "stall-";

pub struct Archive {
    directory: PathBuf,
    cap: ByteSize,
}

impl Archive {
    /// Fails now, not at the first stall, if nothing can be written there.
    pub fn open(directory: PathBuf, cap: ByteSize) -> Result<Self> {
        fs::create_dir_all(&directory)
            .with_context(|| format!("cannot make the directory {}", directory.display()))?;
        NewFile::create(&directory.join(format!(".trial-{}", std::process::id())))?;
        Ok(Self { directory, cap })
    }

    /// `subject` goes into the file's name.
    pub fn store(&self, subject: &str, recording: &[u8]) -> Result<PathBuf> {
        let size = ByteSize(recording.len() as u64);
        ensure!(size <= self.cap, "it takes {size}, and --record-cap is {}", self.cap);
        self.shrink_to(self.cap.0 - size.0)?;
        let path = self.directory.join(file_name(PREFIX, subject));
        NewFile::write(&path, recording)?;
        Ok(path)
    }

    fn shrink_to(&self, most: u64) -> Result<()> {
        let entries = fs::read_dir(&self.directory)?.flatten();
        let mut own: Vec<_> = entries.filter_map(|it| Some((it.path(), own_size(&it)?))).collect();
        own.sort();
        let mut total: u64 = own.iter().map(|(_, size)| size).sum();
        for (path, size) in own {
            if total <= most {
                break;
            }
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            total -= size;
        }
        Ok(())
    }
}

/// None unless it is a recording under a name that we give. To keep one, rename it.
fn own_size(entry: &DirEntry) -> Option<u64> {
    let name = entry.file_name().into_string().ok()?;
    let (time, _) = name.strip_prefix(PREFIX)?.strip_suffix(EXTENSION)?.split_once('-')?;
    time.parse::<jiff::Timestamp>().ok()?;
    // This does not follow a symlink.
    let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
    is_recording(File::open(entry.path()).ok()?).then_some(metadata.len())
}
