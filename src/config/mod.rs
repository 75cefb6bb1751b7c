//! TOML to a checked [`Job`]. Every problem of a file is found at once, with its line and a likely fix.

mod alerts;
mod checks;
mod columns;
mod console;
mod destination;
mod edit;
mod endpoint;
mod expect;
mod fingerprint;
mod job;
mod job_keys;
mod keys;
mod limits;
mod login;
mod policy;
mod problem;
mod read;
mod reference;
mod schedule;
mod section;
mod settings;
mod shapes;
mod siblings;
mod source;
mod state;
mod transform;
mod units;

pub use alerts::{AlertKind, AlertOptions, WebhookFormat, webhook_url};
pub use console::{ConsoleOptions, parse_connection};
pub use destination::{Destination, SERVER_KEYS, names_database};
pub use edit::{recipe_value, replace_file, save_recipe};
pub use endpoint::Endpoint;
pub use job::{Job, Overrides};
pub use limits::Limits;
pub use login::Login;
pub use policy::{After, Duplicates, Keep, MaxShrink, OnChange, Policy};
pub use problem::{ConfigError, Problem, secret_in};
pub use reference::{job_schema, option_reference, settings_schema};
pub use schedule::Schedule;
pub use section::{folder_of, read_text};
pub use settings::{SETTINGS_FILE, Settings, job_files, jobs_folder, parse_address};
pub use siblings::{BrokenJob, Roster, check_shares_no_file, check_stays_put};
pub use transform::Transform;
pub use units::{parse_end, parse_time};

pub type Result<T> = std::result::Result<T, ConfigError>;
