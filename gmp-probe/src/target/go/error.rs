//! Why a file cannot be traced.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BinaryError {
    #[error("it holds no Go code")]
    NotGo,
    /// What failed, as a clause.
    #[error("{0}")]
    Unsupported(String),
}

pub(super) trait OrUnsupported<T> {
    /// Turns a failed look-up into an error that names what was looked for.
    fn or_missing(self, what: impl std::fmt::Display) -> Result<T, BinaryError>;
}

impl<T> OrUnsupported<T> for Option<T> {
    fn or_missing(self, what: impl std::fmt::Display) -> Result<T, BinaryError> {
        self.ok_or_else(|| BinaryError::Unsupported(format!("{what} cannot be found")))
    }
}
