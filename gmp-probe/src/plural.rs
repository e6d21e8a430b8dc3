//! A number with its noun.

use std::fmt::Display;

/// `1 thread`, `2 threads`, `2 processes`.
pub fn counted(count: impl Display, noun: &str) -> String {
    match count.to_string() {
        count if count == "1" => format!("1 {noun}"),
        count if noun.ends_with('s') => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}
