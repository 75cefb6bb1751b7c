//! `move-state`.

use std::path::Path;

use super::{App, Failure, Result, terminal};
use crate::ledger::Ledger;
use crate::values::counted;

impl App {
    pub fn move_state(&self, from: &Path, config: &Path) -> Result {
        let settings = self.settings(config)?;
        let Some(server) = &settings.shared_ledger else {
            return Err(Failure::Usage(
                "there is no shared ledger to move to; give its postgres:// URL as `state` in ingestd.toml, or as --state".into(),
            ));
        };
        let moved = Ledger::connect(server)
            .and_then(|ledger| ledger.transfer_from(from, settings.spool_is_in_ledger))
            .map_err(|error| Failure::Run(error.diagnostic()))?;
        if self.global.json {
            terminal::print_json(&moved);
        } else if moved.repeated {
            terminal::print("this ledger has been moved already");
        } else {
            let (rows, files) = (counted(moved.rows.values().sum::<u64>(), "row"), counted(moved.spool_files, "file"));
            terminal::print(format!(
                "copied {rows} of the ledger and {files} of the spool; {} is as it was",
                from.display()
            ));
        }
        Ok(())
    }
}
