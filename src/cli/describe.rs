//! What ingestd says about itself to editors, shells and `man`.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Args;
use super::{Failure, Result, terminal};
use crate::config;

const FILES: &str = "The systemd units read /etc/ingestd/ingestd.toml and /etc/ingestd/jobs/*.toml, and keep their state in \
    /var/lib/ingestd. The manual is in /usr/share/doc/ingestd/docs, where options.md lists every key, and example jobs \
    are in /usr/share/doc/ingestd/examples.";

pub(super) fn json_schema(settings: bool, template: bool) -> Result {
    let schema = match (settings, template) {
        (true, _) => config::settings_schema(),
        (_, true) => config::template_schema(),
        _ => config::job_schema(),
    };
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
    let command = Args::command();
    let exit_codes = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    clap_mangen::generate_to(command.after_help(format!("{exit_codes}\n\n{FILES}")), folder)
        .map_err(|error| Failure::Failed(format!("cannot write to {}: {error}", folder.display())))
}
