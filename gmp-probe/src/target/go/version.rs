//! The Go release that built a binary.

use super::{BinaryError, Elf, error::OrUnsupported};
use gmp_probe_common::ids::Address;
use std::fmt;

const OLDEST_MINOR: u16 = 17;
const NEWEST_TESTED_MINOR: u16 = 27;

const BUILD_INFO_MAGIC: &[u8] = b"\xff Go buildinf:";
/// From Go 1.18 the version follows the header; before, the header points to it.
const FLAG_INLINE_STRINGS: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoVersion {
    release: String,
    minor: u16,
    in_development: bool,
}

impl GoVersion {
    /// Accepts whatever `runtime.Version` returns, such as `go1.22.1 X:boringcrypto`, `go1.21rc2`
    /// or `devel go1.23-5a1b2c3 Tue Mar 5`.
    pub fn parse(text: &str) -> Option<Self> {
        let release = &text[text.find("go1.")?..];
        let release = release.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').next()?;
        let minor = release["go1.".len()..].split(|c: char| !c.is_ascii_digit()).next()?;
        Some(Self {
            release: release.to_owned(),
            minor: minor.parse().ok()?,
            in_development: text.contains("devel"),
        })
    }

    /// `None` if the file has no Go build information.
    pub(super) fn read(elf: &Elf) -> Option<Result<Self, BinaryError>> {
        let (header, flags) = build_info(elf)?;
        let text = version_text(elf, header, flags);
        let version = text.as_deref().and_then(Self::parse).or_missing("its Go version");
        Some(version.and_then(Self::supported))
    }

    fn supported(self) -> Result<Self, BinaryError> {
        if self.minor < OLDEST_MINOR {
            let reason =
                format!("it was built with {self}, which is older than go1.{OLDEST_MINOR}");
            return Err(BinaryError::Unsupported(reason));
        }
        Ok(self)
    }

    /// The 26 of go1.26.3.
    pub fn minor(&self) -> u16 {
        self.minor
    }

    /// Whether gmp-probe's tests cover this release.
    pub fn is_tested(&self) -> bool {
        !self.in_development && self.minor <= NEWEST_TESTED_MINOR
    }
}

/// The address of its header, and its flags.
fn build_info(elf: &Elf) -> Option<(Address, u8)> {
    let mut regions = elf.data_regions(&[".go.buildinfo"]);
    if elf.has_sections() {
        // The header begins its section.
        regions.iter_mut().for_each(|region| region.end = region.start.plus(1));
    }
    elf.scan(&regions, 16, |at, header| {
        header.starts_with(BUILD_INFO_MAGIC).then(|| (at, header[15]))
    })
}

/// The import path of `main`, from the first line of the module information.
pub(super) fn main_package(elf: &Elf) -> Option<String> {
    let (header, flags) = build_info(elf)?;
    let start = if flags & FLAG_INLINE_STRINGS == 0 {
        elf.pointer(elf.pointer(header.plus(24))?)?
    } else {
        header.plus(32)
    };
    let mut buffer = [0; 512];
    let text = String::from_utf8_lossy(elf.read(start, &mut buffer));
    Some(text.split_once("path\t")?.1.split_once('\n')?.0.into())
}

fn version_text(elf: &Elf, header: Address, flags: u8) -> Option<String> {
    if flags & FLAG_INLINE_STRINGS == 0 {
        return elf.go_string(elf.pointer(header.plus(16))?);
    }
    super::types::counted_string(elf, header.plus(32))
}

impl fmt::Display for GoVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.release, if self.in_development { "-devel" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_version_string_names_its_release() {
        for (text, shown, minor, tested) in [
            ("go1.26.3", "go1.26.3", 26, true),
            ("go1.20", "go1.20", 20, true),
            ("go1.21rc2", "go1.21rc2", 21, true),
            ("go1.22.1 X:boringcrypto", "go1.22.1", 22, true),
            ("go1.26.0-X:nodwarf5", "go1.26.0", 26, true),
            ("go1.22.5 (Red Hat 1.22.5-1.el9)", "go1.22.5", 22, true),
            ("devel go1.23-5a1b2c3 Tue Mar 5", "go1.23-devel", 23, false),
            ("go1.26-devel_8c3d2f1 Mon Sep 1", "go1.26-devel", 26, false),
            ("go1.27.5", "go1.27.5", 27, true),
            ("go1.28.0\x1b[2J", "go1.28.0", 28, false),
        ] {
            let version = GoVersion::parse(text).unwrap();
            assert_eq!(
                (version.to_string().as_str(), version.minor(), version.is_tested()),
                (shown, minor, tested)
            );
        }
        for text in ["", "unknown", "go1.", "go1.x", "go1.99999999"] {
            assert_eq!(GoVersion::parse(text), None, "{text}");
        }
    }

    #[test]
    fn an_old_release_is_refused_by_name() {
        let refusal = GoVersion::parse("go1.16.15").unwrap().supported().unwrap_err();
        assert_eq!(refusal.to_string(), "it was built with go1.16.15, which is older than go1.17");
    }
}
