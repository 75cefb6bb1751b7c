//! What ingestd says about itself to editors, shells and `man`.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Args;
use super::{Failure, Result, terminal};
use crate::config;

pub(super) fn json_schema(settings: bool) -> Result {
    let schema = if settings { config::settings_schema() } else { config::job_schema() };
    terminal::print(format_args!("{schema:#}"));
    Ok(())
}

pub(super) fn completions(shell: Shell) -> Result {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "ingestd", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
    Ok(())
}

pub(super) fn man_pages(folder: &Path) -> Result {
    clap_mangen::generate_to(Args::command(), folder)
        .map_err(|error| Failure::Failed(format!("cannot write to {}: {error}", folder.display())))
}
