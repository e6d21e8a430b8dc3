//! What the fuzz targets share.

mod damage;
mod replay;

pub use damage::Stage;
pub use replay::replay_content;

use damage::Subject;
use std::sync::OnceLock;

/// Reads the binary that `GO_BINARY` names as far as `stage`, damaged as `script` says.
pub fn read_damaged(stage: Stage, script: &[u8]) {
    static SUBJECT: OnceLock<Subject> = OnceLock::new();
    let subject = SUBJECT.get_or_init(|| {
        let path = std::env::var_os("GO_BINARY").expect("set GO_BINARY to a Go program");
        Subject::new(std::fs::read(path).expect("GO_BINARY is readable"), stage)
    });
    let _ = subject.read_damaged(script);
}
