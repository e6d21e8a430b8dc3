//! Names for the recordings that nobody has named.

pub const EXTENSION: &str = ".gmp";
/// Well within any file system's limit.
const MAX_SUBJECT_CHARS: usize = 120;

/// As in `stall-20270102T030719.412Z-checkout-1234.gmp`. The target has a say in `subject`, so all
/// that a path or a shell could read as more than a name is replaced.
pub fn file_name(prefix: &str, subject: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let subject: String = subject.chars().take(MAX_SUBJECT_CHARS).map(plain).collect();
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    format!("{prefix}{time}-{subject}{EXTENSION}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_cannot_name_another_directory() {
        assert!(super::file_name("stall-", "../a b-1").ends_with("Z-___a_b-1.gmp"));
    }
}
