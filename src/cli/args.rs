//! The commands and their flags.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::config::OnChange;
use crate::sink::Format;

/// Loads the files that partners drop: every row exactly once, and nothing misread silently.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 done or nothing new, 1 a file is held or a run failed, 2 usage, 78 bad config."
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The state folder, or the postgres:// URL of a shared ledger [default: `state` in ingestd.toml, else the XDG state folder]
    #[arg(long, global = true, value_name = "DIR|URL")]
    pub state: Option<PathBuf>,
    /// Set a job parameter
    #[arg(long = "param", global = true, value_name = "NAME=VALUE", value_parser = pair)]
    pub params: Vec<(String, String)>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each step
    #[arg(long, short, global = true)]
    pub verbose: bool,
    /// How to log
    #[arg(long, global = true, value_name = "FORMAT", env = "INGESTD_LOG_FORMAT", default_value = "auto")]
    pub log_format: super::log::LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Poll once, load what is new, and exit
    Run {
        /// Job files, or folders of them
        #[arg(required = true, value_name = "JOB.toml")]
        jobs: Vec<PathBuf>,
        #[command(flatten)]
        when: When,
        /// Show the files that would be read, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Run the jobs in DIR/jobs on their schedules
    Serve {
        /// The config folder: the one that has `jobs` and ingestd.toml in it
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Where the console, /healthz, /readyz and /metrics are [default: `listen` in ingestd.toml, else 127.0.0.1:9470]
        #[arg(long, value_name = "ADDR", value_parser = crate::config::parse_address)]
        listen: Option<std::net::SocketAddr>,
    },
    /// Load the files of past dates
    Backfill(Backfill),
    /// Show every problem in job files or config folders
    Check {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Also log in to each source and sink
        #[arg(long)]
        connect: bool,
        /// Print each job with its templates merged in, and its secrets masked
        #[arg(long, conflicts_with = "connect")]
        show: bool,
    },
    /// Compare the rows that sample files give with the expected ones, without a server or state
    Test(Test),
    /// Look at a folder's files and print a job that loads them
    #[command(after_help = "The password of an FTP or SFTP user comes from $INGESTD_PASSWORD, or else is asked for.")]
    Init(Init),
    /// Show the first rows
    Preview {
        #[command(flatten)]
        target: Target,
        /// How many
        #[arg(long, short = 'n', default_value_t = 1000)]
        rows: usize,
    },
    /// Show the columns and their types
    Schema {
        #[command(flatten)]
        target: Target,
        /// Make the job forget its columns, so that its next load decides them afresh
        #[arg(long)]
        reset: bool,
    },
    /// Show each column's quality and statistics
    Profile {
        #[command(flatten)]
        target: Target,
    },
    /// Try directives on a sample of the job's files, and save them as its recipe
    Wrangle {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
        #[command(flatten)]
        when: When,
    },
    /// Show each job's health
    Status {
        /// Job files, or folders of them [default: this folder if it has jobs, else /etc/ingestd]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Show a job's last runs, and how its expected deliveries went
    History {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
        /// How many of each
        #[arg(long, short = 'n', default_value_t = 20)]
        count: u32,
    },
    /// Show each file in the source, its state and the reason for it
    Files {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
        /// Show only the files in these states
        #[arg(long, value_name = "STATE", value_delimiter = ',', value_parser = crate::explore::FILE_STATES)]
        only: Vec<String>,
        #[command(flatten)]
        when: When,
        /// Cover the logical times from this one
        #[arg(long, value_name = "TIME", requires = "to", conflicts_with = "at")]
        from: Option<String>,
        /// Up to this one
        #[arg(long, value_name = "TIME", requires = "from")]
        to: Option<String>,
    },
    /// Show the rows that did not load and why, or write them as a report for the sender
    Rejects {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
        /// Named as `ingestd files` shows them [default: all]
        #[arg(value_name = "FILE")]
        files: Vec<String>,
        /// Write the report to this file
        #[arg(long, value_name = "FILE.xlsx|.csv")]
        out: Option<PathBuf>,
    },
    /// Try held files again, and a refused login
    Retry {
        /// A job file, or a folder of them
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
        /// Held or skipped files [default: all held ones]
        #[arg(value_name = "FILE")]
        files: Vec<String>,
        #[command(flatten)]
        when: When,
    },
    /// Dismiss files until their bytes change
    Skip(NamedFiles),
    /// Take files' rows out of the sink
    Unload(NamedFiles),
    /// Load files afresh, in place of their rows
    Reload(Reload),
    /// Make all of a job's rows afresh, as after a change of its recipe or columns
    Rebuild {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
    },
    /// Join a sink's small output files
    Compact {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
    },
    /// Go on from what a sink has, although it has lost loads
    Resync {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
    },
    /// List a job's kept copies of files
    Versions {
        #[arg(value_name = "JOB.toml")]
        job: PathBuf,
    },
    /// Load a kept copy
    Replay(Replay),
    /// Copy a state folder's ledger and spool into the shared ledger that `state` or --state names
    MoveState {
        /// The state folder
        #[arg(value_name = "FROM")]
        from: PathBuf,
        /// The folder of ingestd.toml
        #[arg(long, value_name = "DIR", default_value = ".")]
        config: PathBuf,
    },
    /// Print the JSON Schema of a job file, for editors
    JsonSchema {
        /// Print that of ingestd.toml instead
        #[arg(long)]
        settings: bool,
        /// Print that of a template, in which no key is required
        #[arg(long, conflicts_with = "settings")]
        template: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

#[derive(clap::Args, Default)]
pub struct When {
    /// Cover this one logical time, such as 2026-03-01 or 2026-03-01T06:00
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
}

#[derive(clap::Args)]
pub struct NamedFiles {
    #[arg(value_name = "JOB.toml")]
    pub job: PathBuf,
    /// Named as `ingestd files` shows them
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<String>,
    #[command(flatten)]
    pub when: When,
}

#[derive(clap::Args)]
pub struct Reload {
    #[arg(value_name = "JOB.toml")]
    pub job: PathBuf,
    /// Named as `ingestd files` shows them
    #[arg(required_unless_present = "names", value_name = "FILE")]
    pub files: Vec<String>,
    /// All loaded and held files whose whole names match this
    #[arg(long = "match", value_name = "REGEX", conflicts_with = "files", value_parser = whole_name)]
    pub names: Option<regex::Regex>,
    #[command(flatten)]
    pub when: When,
}

fn whole_name(pattern: &str) -> Result<regex::Regex, regex::Error> {
    regex::Regex::new(pattern).and_then(|_| regex::Regex::new(&format!("^(?:{pattern})$")))
}

#[derive(clap::Args)]
pub struct Target {
    /// A job file, or the path or URL of a data file or folder
    #[arg(value_name = "JOB.toml|FILE")]
    pub target: String,
    #[command(flatten)]
    pub when: When,
    #[command(flatten)]
    pub bare: Bare,
}

/// Settings for files that have no job.
#[derive(clap::Args, Clone, Default)]
pub struct Bare {
    /// Without a job: a connection of ingestd.toml
    #[arg(long, value_name = "NAME")]
    pub connection: Option<String>,
    /// Without a job: a key of [source], such as recursive=true
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub source: Vec<(String, String)>,
    /// Without a job: a key of [read], such as encoding=gb18030
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub read: Vec<(String, String)>,
}

#[derive(clap::Args)]
pub struct Init {
    /// A folder, which may have ${date:…} in it, or one of its files
    pub url: String,
    /// Take only the files that are named like this one
    #[arg(long, value_name = "FILE")]
    pub like: Option<String>,
    /// The folder or database to load into
    #[arg(long, value_name = "URL", default_value = "out")]
    pub sink: String,
    #[command(flatten)]
    pub bare: Bare,
}

#[derive(clap::Args)]
pub struct Test {
    /// Job files, or folders of them
    #[arg(required = true, value_name = "JOB.toml")]
    pub jobs: Vec<PathBuf>,
    /// The sample files, which stand for the source [default: tests/JOB/input]
    #[arg(long, value_name = "DIR", requires = "expect")]
    pub input: Option<PathBuf>,
    /// The expected rows, as .csv or .jsonl [default: tests/JOB/expected.csv if it exists, else tests/JOB/expected.jsonl]
    #[arg(long, value_name = "FILE", requires = "input")]
    pub expect: Option<PathBuf>,
    /// Write the rows that the samples give as the expected ones
    #[arg(long)]
    pub update: bool,
    /// Do not compare these columns
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    #[command(flatten)]
    pub when: When,
}

#[derive(clap::Args)]
pub struct Backfill {
    #[arg(value_name = "JOB.toml")]
    pub job: PathBuf,
    /// The first logical time, such as 2026-03-01 or 2026-03-01T06:00
    #[arg(long, value_name = "TIME")]
    pub from: String,
    /// The last one. A date alone includes its whole day
    #[arg(long, value_name = "TIME")]
    pub to: String,
    /// Also load afresh the files that have loaded, in place of their rows, as after a change of the recipe
    #[arg(long)]
    pub reload: bool,
    /// Load only one of N equal stretches of the dates, counted from 0, while other machines load the others
    #[arg(long, value_name = "I/N", conflicts_with = "reload")]
    pub shard: Option<crate::run::Shard>,
}

#[derive(clap::Args)]
pub struct Replay {
    #[arg(value_name = "JOB.toml")]
    pub job: PathBuf,
    /// Its number in `ingestd versions`
    #[arg(long, value_name = "N")]
    pub version: u64,
    /// Load it into this folder or database [default: the job's sink]
    #[arg(long, value_name = "URL")]
    pub sink: Option<String>,
    /// The table in that database [default: the job's table, or else its name]
    #[arg(long, requires = "sink")]
    pub table: Option<String>,
    /// parquet, csv, jsonl, xlsx or delta [default: the job's]
    #[arg(long, requires = "sink", value_parser = word::<Format>)]
    pub format: Option<Format>,
    /// If the sink has other rows of that file: replace or append [default: the job's on_change]
    #[arg(long, value_name = "POLICY", value_parser = word::<OnChange>)]
    pub on_change: Option<OnChange>,
}

fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or_else(|| "it needs an `=`".into())
}

fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}
