pub(crate) use crate::context::open_ledger as ledger_of;
pub use crate::context::*;
pub use crate::diagnostic::*;
pub use crate::explore::*;
pub use crate::load::Output;
pub use crate::load::notes::log as log_note;
pub use crate::run::*;
