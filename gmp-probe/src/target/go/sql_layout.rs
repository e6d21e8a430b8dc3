//! The fields that say whether one of `database/sql`'s handles still has a connection.

use super::{GoBinary, types::Type};
use gmp_probe_common::{ids::Address, layout::Offset};

const PACKAGE: &str = "database/sql.";
/// Several times as many functions as the package has.
const MAX_FUNCTIONS: usize = 2048;

/// A field is missing if the program has no use for its type.
#[derive(Clone, Copy, Debug, Default)]
pub struct SqlLayout {
    pub rows_connection: Option<Offset>,
    pub rows_closed: Option<Offset>,
    pub tx_connection: Option<Offset>,
    pub conn_connection: Option<Offset>,
}

impl GoBinary {
    /// `pc` is in `(*DB).conn`. The functions that allocate the handles follow it in the package.
    pub fn sql_layout(&self, pc: Address) -> SqlLayout {
        let next = |function: &super::Function| {
            self.function_at(function.code().start.plus(function.code().len))
        };
        let mut layout = SqlLayout::default();
        for function in std::iter::successors(self.function_at(pc), next).take(MAX_FUNCTIONS) {
            let field = |marker: &str, name: &str| {
                let references = self.architecture().references(&function);
                let mut types =
                    references.iter().map(|&at| Type::at(self.elf(), &self.version, at));
                Some(types.find(|it| it.field(marker).is_some())?.field(name)?.0)
            };
            match function.name().unwrap_or_default().strip_prefix(PACKAGE) {
                Some("(*DB).queryDC") => {
                    layout.rows_connection = field("rowsi", "dc");
                    layout.rows_closed = field("rowsi", "closed");
                }
                Some("(*DB).beginDC") => layout.tx_connection = field("txi", "dc"),
                Some("(*DB).Conn") => layout.conn_connection = field("closemu", "dc"),
                Some("(*Rows).Next") => break,
                _ => {}
            }
        }
        layout
    }
}
