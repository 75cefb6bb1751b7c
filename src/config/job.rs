//! A job file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::alerts::{self, AlertOptions};
use super::branches::{self, Branch};
use super::destination::{self, Destination, Surroundings};
use super::endpoint::{self, CONNECTION_KEYS};
use super::job_keys::{JobKeys, SinkKeys};
use super::layers::Layers;
use super::login::secrets_check;
use super::on_load::{self, OnLoad};
use super::read::ReadSecrets;
use super::request::{self, Place, QUERY_NAME, Request};
use super::section::Section;
use super::settings::is_template;
use super::tables::{self, RemoteTable, RemoteTables};
use super::variant::JobParams;
use super::{
    After, Endpoint, Policy, Problem, Result, Schedule, Settings, Transform, columns, expect, fingerprint, read,
    source, transform, units,
};
use crate::checks::Checks;
use crate::decode::ReadOptions;
use crate::expect::Expect;
use crate::recipe::{Gate, TableFile};
use crate::schema::{OtherColumns, name_key};
use crate::select::{FileOrder, NamePattern, Params, SelectOptions, Template};
use crate::sink::{Abilities, Format, MaxShrink, Mode, SinkOptions, partition_fault};
use crate::store;
use jiff::tz::TimeZone;
use toml::Value;

/// What a command line changes about a job.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub params: Params,
    /// Another sink, with the job's own connection keys if it is of the same kind.
    pub sink: Option<String>,
    pub table: Option<String>,
    pub format: Option<Format>,
    /// Another recipe, which may be empty.
    pub recipe: Option<String>,
    /// Limits the files that the recipe may read.
    pub gate: Gate,
    /// Limits the files that `references` may read.
    pub references_gate: Gate,
    /// The rows of the job's tables in databases.
    pub tables: BTreeMap<String, TableFile>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub name: String,
    pub path: PathBuf,
    /// Set if the file has several sinks.
    pub branch: Option<Branch>,
    /// Those that it extends, the nearest first.
    pub templates: Vec<PathBuf>,
    pub schedule: Schedule,
    pub source: Endpoint,
    request: Request,
    most_billed_bytes: u64,
    pub select: SelectOptions,
    pub policy: Policy,
    read: Arc<ReadOptions>,
    read_secrets: Option<ReadSecrets>,
    schema_file: Option<PathBuf>,
    pub transform: Option<Transform>,
    pub checks: Option<Arc<Checks>>,
    awaited: Option<Arc<AwaitedTables>>,
    pub sink: Destination,
    /// The dated end of the sink's URL.
    pub sink_folder: Template,
    pub sink_options: SinkOptions,
    pub lineage: bool,
    pub max_shrink: MaxShrink,
    pub check_output: bool,
    pub rejects: Option<Endpoint>,
    pub keep_rejects: Option<std::time::Duration>,
    pub expect: Option<Box<Expect>>,
    /// The files that `[expect]` has read.
    lists: Vec<PathBuf>,
    pub alerts: AlertOptions,
    pub on_load: Option<OnLoad>,
    /// Tells apart the runs of one file with different `--param` values.
    pub variant: String,
    /// What the job would select under any values of the parameters in its `match`, if that has some.
    any_variant: Option<Box<SelectOptions>>,
    /// The part of that in which a query's parameters have their present defaults.
    under_same_defaults: Option<Box<SelectOptions>>,
    /// Stands for the text of its `query`, which the names of its deliveries do not tell.
    pub query_hash: Option<String>,
    /// Changes with every setting that could free a held file.
    pub settings: String,
    /// Changes with every setting that shapes the rows.
    pub reading_settings: String,
    /// Made up around a file or folder to look at, with no sink of its own.
    pub is_bare: bool,
    /// Its sink was named for one command, and may have been emptied since an earlier one.
    pub is_scratch: bool,
}

/// The tables that a job's recipe and checks still lack, and what it takes to read the job again with them.
struct AwaitedTables {
    tables: RemoteTables,
    layers: Layers,
    overrides: Overrides,
}

/// The files' text may have secrets.
impl std::fmt::Debug for AwaitedTables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.tables.fmt(f)
    }
}

impl Job {
    /// The job with its first sink, for what is the same in all its branches.
    pub fn load(path: &Path, overrides: &Overrides, settings: &Settings) -> Result<Self> {
        Self::of(path, &Layers::read(path)?, overrides, settings)
    }

    pub fn parse(path: &Path, text: &str, overrides: &Overrides, settings: &Settings) -> Result<Self> {
        Self::of(path, &Layers::of(path, text), overrides, settings)
    }

    pub fn of(path: &Path, layers: &Layers, overrides: &Overrides, settings: &Settings) -> Result<Self> {
        Ok(Self::branches_of(path, layers, overrides, settings)?.swap_remove(0))
    }

    /// One job for each sink.
    pub fn load_branches(path: &Path, overrides: &Overrides, settings: &Settings) -> Result<Vec<Self>> {
        Self::branches_of(path, &Layers::read(path)?, overrides, settings)
    }

    pub fn branches_of(path: &Path, layers: &Layers, overrides: &Overrides, settings: &Settings) -> Result<Vec<Self>> {
        if is_template(path) {
            let message = "a file whose name starts with `_` is a template, and does not run; if it is a job, \
                           take the `_` off its file's name, and it keeps its history. Otherwise name it in a job's \
                           `extends`, or move it out of the jobs' folder";
            return Err(Problem::new(path, message).into());
        }
        let mut jobs = layers.parse(|new_root| {
            let (mut jobs, mut count) = (Vec::new(), 1);
            while jobs.len() < count {
                let mut root = new_root();
                let mut sinks = root.sections(JobKeys::SINK);
                let branches = branches::read(&mut sinks);
                let own = (sinks.remove(jobs.len()), branches.get(jobs.len()).cloned());
                sinks.into_iter().for_each(Section::pass_over);
                count = branches.len();
                jobs.push(Self::read(root, own, layers, overrides, settings));
            }
            Option::<Vec<_>>::from_iter(jobs)
        })?;
        join_branches(&mut jobs, overrides, settings).map_err(|message| Problem::new(path, &message))?;
        Ok(jobs)
    }

    fn read(
        mut root: Section,
        (mut sink_table, branch): (Section, Option<Branch>),
        layers: &Layers,
        overrides: &Overrides,
        settings: &Settings,
    ) -> Option<Self> {
        let file = root.document.own();
        let stem = || file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        // `Layers` has followed it.
        root.parse(JobKeys::EXTENDS, |_: String| Ok(()));
        let name = root.get(JobKeys::NAME).unwrap_or_else(stem);
        let schedule = root.parse(JobKeys::SCHEDULE, Schedule::parse).unwrap_or_default();
        let zone = |name: String| {
            TimeZone::get(&name)
                .map_err(|_| format!("`{name}` is not a time zone; write one such as \"Europe/Berlin\""))
        };
        let timezone = root.parse(JobKeys::TIMEZONE, zone).unwrap_or(TimeZone::UTC);
        let job_params = JobParams::read(root.section(JobKeys::PARAMS), &overrides.params);
        let params = job_params.all.clone();
        let mut source_table = root.section(JobKeys::SOURCE);
        let (mut read_table, mut columns_table) = (root.section(JobKeys::READ), root.section(JobKeys::COLUMNS));

        let format = sink_table.get(SinkKeys::FORMAT);
        let for_spreadsheets = destination::for_spreadsheets(&mut sink_table, format);
        let mode = sink_table.get(SinkKeys::MODE).unwrap_or_default();
        let lineage = sink_table.get(SinkKeys::LINEAGE).unwrap_or(false);
        let merge = destination::read_merge(&mut sink_table, mode, format, lineage);
        let format = overrides.format.or(format).unwrap_or_default();
        let partition_by = sink_table.parse(SinkKeys::PARTITION_BY, partition_columns).unwrap_or_default();
        let max_shrink = MaxShrink(sink_table.parse(SinkKeys::MAX_SHRINK, units::percent).unwrap_or_default());
        let check_output = sink_table.get(SinkKeys::CHECK_OUTPUT).unwrap_or(true);
        let rejects = sink_table.parse_path(SinkKeys::REJECTS, |url: String, folder| {
            match endpoint::parse_url(&url, &params, folder)? {
                (_, dated) if dated.is_dated() => {
                    Err("it cannot have a date; the files in it are named by their load".to_owned())
                }
                (location, _) => Ok(location),
            }
        });

        let surroundings = Surroundings {
            job_name: &name,
            params: &params,
            timezone: &timezone,
            settings,
            overrides,
            rejects: rejects.as_ref(),
        };
        let sink = destination::read(&mut sink_table, &surroundings);
        let abilities = sink.as_ref().map_or(Abilities::FOLDER, |(sink, _)| sink.abilities(format));
        // `--sink` may be of another kind than the job's own.
        let (mode, merge) = if mode.is_keyed() && !abilities.merges { (Mode::Append, None) } else { (mode, merge) };
        let (format, partition_by) = if abilities.holds_files { (format, partition_by) } else { Default::default() };
        if let (Some((Destination::Folder(sink), folder)), Format::Delta) = (&sink, format) {
            check_delta(&sink_table, &sink.location, folder);
        }

        let place = request::read(&mut source_table, &job_params, settings);
        let files_can_grow = place.iter().all(|own| !own.endpoint.location.abilities().hides_unfinished_files);
        let is_query = place.as_ref().is_some_and(|own| own.request.is_query());
        let exact_name = place.as_ref().and_then(|own| own.names.as_ref()).map(|names| &names.own);
        let (mut select, policy) = source::read(
            &mut source_table,
            &params,
            &timezone,
            (mode, merge.as_ref().is_some_and(|merge| merge.goes_file_by_file())),
            (files_can_grow, is_query, exact_name),
        );
        if place.as_ref().is_some_and(|own| matches!(own.request, Request::Attachments(_))) {
            (select.recursive, select.pattern) = (true, select.pattern.map(NamePattern::in_any_folder));
        }
        // Each poll reads all the rows.
        let schedule = if is_query && !root.has("schedule") { Schedule::HOURLY } else { schedule };

        let (mut read, read_secrets) = (read::read(&mut read_table), ReadSecrets::read(&mut read_table));
        if is_query && read.format.replace(crate::decode::Format::Arrow).is_some() {
            read_table.complain("format", "a database's rows have no format; remove it");
        }
        let schema_file = columns::read(&mut columns_table, &mut read_table, &params, &mut read);
        let mut tables = tables::read_all(&mut root.section(JobKeys::TABLES), &params, settings);
        let transform =
            transform::read(&mut root.section(JobKeys::TRANSFORM), &params, &timezone, settings, (overrides, &tables));
        let checks = super::checks::read(
            &mut root.section(JobKeys::CHECKS),
            &params,
            &timezone,
            (overrides, settings),
            &mut tables,
        );
        let awaited = (!tables.is_empty() && overrides.tables.is_empty())
            .then(|| Arc::new(AwaitedTables { tables, layers: layers.clone(), overrides: overrides.clone() }));
        read.with_origins = transform.is_some() || checks.is_some() || abilities.rejects_rows || merge.is_some();
        read.hides_values = read.rules.other_columns == OtherColumns::Drop
            || transform.as_ref().is_some_and(|transform| transform.recipe.conceals);
        read.rules.nest = abilities.holds_files && matches!(format, Format::Parquet | Format::Delta);

        let (expect, lists) = expect::read(&mut root.section(JobKeys::EXPECT), &select, &policy).unzip();
        let alerts = alerts::read(&mut root.section(JobKeys::ALERTS), &settings.alerts);
        let on_load = on_load::read(&mut root.section(JobKeys::ON_LOAD), root.has("expect"));
        let keep_rejects = sink_table.parse(SinkKeys::KEEP_REJECTS, units::duration);

        let Place { endpoint: source, folder: source_folder, request, names, query_hash, most_billed_bytes } = place?;
        let (sink, sink_folder) = sink?;
        let rejects = rejects.map(|location| Endpoint::new(location, sink.rejects_connection()));
        select.folder = source_folder;
        if select.base_url.is_empty() {
            select.base_url.clone_from(&source.identity);
        }
        let selecting = |pattern| Box::new(SelectOptions { pattern: Some(pattern), ..select.clone() });
        let under_same_defaults = names.as_ref().and_then(|names| names.under_same_defaults.clone()).map(selecting);
        let any_variant = names
            .map_or_else(|| source::match_for_any_params(&source_table, &params), |names| names.any)
            .map(|any| if matches!(request, Request::Attachments(_)) { any.in_any_folder() } else { any })
            .map(selecting);
        let imported: String = read.rules.declared.iter().map(fingerprint::column).collect();
        let reading = format!(
            "{}{}{imported}{lineage}{}{}{}",
            read_table.content(&["decrypt".into(), "password".into()]),
            columns_table.content(&[]),
            fingerprint::quoted(&source_table.content(&CONNECTION_KEYS)),
            transform.as_ref().map(Transform::fingerprint).unwrap_or_default(),
            if for_spreadsheets && mode == Mode::Snapshot { "for_spreadsheets" } else { "" }
        );
        // Checks change no type, so only a snapshot must be made again for them.
        let checking = checks.as_ref().map_or("", |checks| &checks.fingerprint);
        let reading = reading + if mode == Mode::Snapshot { checking } else { "" };
        // Sixteen bits tell that a secret has changed, and nothing about it.
        let secrets = read_secrets.as_ref().map(|secrets| secrets_check(secrets.all()));
        let writing = fingerprint::writing(format, &partition_by, merge.as_deref(), max_shrink) + checking;
        let secrets = secrets.map(|check| check.to_string()).unwrap_or_default();
        let namespace = sink_folder.is_dated().then(|| {
            format!(
                "-{}",
                sink_folder
                    .outline()
                    .replace(['{', '}'], "")
                    .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
            )
        });
        Some(Self {
            path: file.full_path(),
            templates: layers.templates().to_vec(),
            awaited,
            settings: fingerprint::hash(&format!("{reading} {secrets} {writing} {}", env!("CARGO_PKG_VERSION"))),
            reading_settings: fingerprint::hash(&reading),
            sink_options: SinkOptions {
                format,
                for_spreadsheets,
                mode,
                merge,
                partition_by,
                namespace: namespace.unwrap_or_default(),
            },
            read: Arc::new(read),
            is_bare: false,
            is_scratch: overrides.sink.is_some(),
            expect: expect.map(Box::new),
            lists: lists.unwrap_or_default(),
            variant: overrides.params.iter().map(|(name, value)| format!(" {name}={value}")).collect(),
            any_variant,
            under_same_defaults,
            query_hash,
            alerts,
            on_load: on_load.filter(|_| overrides.sink.is_none()),
            keep_rejects,
            name: branch.as_ref().map(|branch| branch.after(&name)).unwrap_or(name),
            branch,
            schedule,
            source,
            request,
            most_billed_bytes,
            select,
            policy,
            read_secrets,
            schema_file,
            transform,
            checks,
            sink,
            sink_folder,
            lineage,
            max_shrink,
            check_output,
            rejects,
        })
    }

    /// A job never reads its own output, archive or state as data. `sinks` are those of all its branches.
    fn exclude_own_files(&mut self, sinks: &Sinks, settings: &Settings) -> std::result::Result<(), regex::Error> {
        let state = settings.state.to_string_lossy();
        let own = sinks.places.iter().map(String::as_str).chain([&*settings.spool.identity, &state]);
        let inside = own.filter_map(|identity| self.source.path_of(identity)).filter(|path| !path.is_empty());
        let mut folders: Vec<_> = inside.map(|path| regex::escape(path) + "/").collect();
        if let After::Move(archive) = &self.policy.after {
            folders.push(store::join(&self.select.folder.regex(), &archive.regex()) + "/");
        }
        for file in settings
            .folder
            .iter()
            .map(|folder| folder.join(super::SETTINGS_FILE))
            .chain(self.files())
            .chain(sinks.files.iter().cloned())
        {
            folders.extend(self.source.path_of(&file.to_string_lossy()).map(|path| regex::escape(path) + "$"));
        }
        self.select.own_folders =
            (!folders.is_empty()).then(|| regex::Regex::new(&format!("^(?:{})", folders.join("|")))).transpose()?;
        let is_in_source = sinks.places.iter().any(|place| self.source.path_of(place) == Some(""));
        self.select.is_sink_file = is_in_source.then_some(crate::sink::is_sink_file);
        Ok(())
    }

    /// How a command line names it.
    pub fn argument(&self) -> PathBuf {
        self.branch
            .as_ref()
            .map_or_else(|| self.path.clone(), |branch| branch.after(&self.path.to_string_lossy()).into())
    }

    /// Whether both are the same job with different sinks.
    pub fn is_fellow_of(&self, other: &Self) -> bool {
        self.path == other.path && self.name != other.name && self.branch.is_some() && other.branch.is_some()
    }

    /// The job file, its templates, its Avro schema, and those that its recipe, `[checks]` and `[expect]` have read.
    pub fn files(&self) -> Vec<PathBuf> {
        let others = self.transform.iter().flat_map(Transform::files).chain(self.lists.clone());
        let others = others.chain(self.checks.iter().flat_map(|checks| checks.files.clone()));
        [self.path.clone()]
            .into_iter()
            .chain(self.templates.clone())
            .chain(self.schema_file.clone())
            .chain(others)
            .collect()
    }

    /// The job with a local folder for its source. It asks no sink or state, and does without the secrets that it lacks.
    pub fn on_samples(&self, folder: store::Location) -> Self {
        let mut job = Self {
            source: Endpoint::new(folder, Default::default()),
            request: Request::Files,
            read_secrets: self.read_secrets.clone().map(ReadSecrets::at_hand),
            is_bare: true,
            ..self.clone()
        };
        // Any file may stand for the rows of a query.
        if self.is_query() {
            (job.select.pattern, Arc::make_mut(&mut job.read).format) = (None, None);
        } else if matches!(&self.request, Request::Download(.., variant) if !variant.text().is_empty()) {
            // A sample has the name that the server gives it.
            job.select.pattern = self.any_variant.as_ref().and_then(|any| any.pattern.clone());
        }
        job
    }

    /// It can read no file until it has been [given](Self::with_tables) these.
    pub fn awaited_tables(&self) -> impl Iterator<Item = (&String, &RemoteTable)> {
        self.awaited.iter().flat_map(|own| &own.tables)
    }

    pub fn with_tables(&self, tables: BTreeMap<String, TableFile>, settings: &Settings) -> Result<Self> {
        let Some(AwaitedTables { layers, overrides, .. }) = self.awaited.as_deref() else { return Ok(self.clone()) };
        let mut branches = Self::branches_of(&self.path, layers, &Overrides { tables, ..overrides.clone() }, settings)?;
        let own = branches.iter().position(|branch| branch.name == self.name).unwrap_or(0);
        let Self { transform, checks, settings, reading_settings, .. } = branches.swap_remove(own);
        // A look at a recipe's first steps goes without the checks.
        let checks = checks.filter(|_| self.checks.is_some());
        Ok(Self { transform, checks, settings, reading_settings, awaited: None, ..self.clone() })
    }

    pub fn is_query(&self) -> bool {
        self.request.is_query()
    }

    /// What its source is asked for.
    pub fn request(&self, scratch: &Path, most_rows: Option<u64>) -> store::Request {
        let (wanted, most_billed_bytes) = (self.request.wanted(&self.select), self.most_billed_bytes);
        store::Request { wanted, scratch: scratch.to_owned(), most_rows, most_billed_bytes }
    }

    /// Whether it takes the attachments of a message like this one, in the folder of `other`.
    pub fn takes_message(&self, envelope: &store::Envelope, other: &Self) -> bool {
        matches!(&self.request, Request::Attachments(filter) if filter.takes(envelope))
            && self.source.location.to_string() == other.source.location.to_string()
    }

    /// With its secrets revealed, which is why it is made afresh for each run.
    pub fn read_options(&self) -> store::Result<Arc<ReadOptions>> {
        let Some(secrets) = &self.read_secrets else { return Ok(self.read.clone()) };
        secrets.revealed_in(&self.read).map(Arc::new)
    }

    pub fn source_identity(&self) -> String {
        store::join(&self.select.base_url, &self.select.folder.outline())
    }

    pub fn file_order(&self) -> FileOrder<'_> {
        FileOrder::new(&self.select, self.sink_options.merge.as_ref().is_some_and(|merge| merge.goes_file_by_file()))
    }

    pub fn selects_by_params(&self) -> bool {
        self.any_variant.is_some()
    }

    /// Whether the job takes this URL only under other values of its parameters, as it would another supplier's file.
    pub fn is_for_other_params(&self, url: &str) -> bool {
        self.any_variant.as_ref().is_some_and(|any| any.may_take(url)) && !self.select.may_take(url)
    }

    /// Whether the name has other values for those of a query's parameters that no command line has given.
    pub fn is_for_other_defaults(&self, url: &str) -> bool {
        self.is_for_other_params(url) && self.under_same_defaults.as_ref().is_some_and(|same| !same.may_take(url))
    }

    /// Whether some `query` on the job's database may have given this name.
    pub fn may_be_query_result(&self, url: &str) -> bool {
        let rest = self.select.path(url).and_then(|name| name.strip_prefix(QUERY_NAME));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '_']))
    }

    pub fn declared_columns(&self) -> &[crate::schema::Declared] {
        &self.read.rules.declared
    }

    /// Whether each file has a place in a history by its date, whenever it comes.
    pub fn has_dated_history(&self) -> bool {
        self.sink_options.mode == Mode::History && self.select.is_dated()
    }

    pub fn hides_values(&self) -> bool {
        self.read.hides_values
    }

    /// Rejects have the records as they came, so those of a job that hides values stay away from the sink's readers.
    pub fn has_rejects_in_sink(&self) -> bool {
        self.rejects.is_none() && self.sink_abilities().holds_files && !self.hides_values()
    }

    pub fn sink_abilities(&self) -> Abilities {
        self.sink.abilities(self.sink_options.format)
    }

    pub fn sink_identity(&self) -> String {
        store::join(&self.sink.identity(), &self.sink_folder.outline())
    }
}

/// Where the branches of a job write.
struct Sinks {
    /// The identities of the sinks and of the folders for rejects.
    places: Vec<String>,
    files: Vec<PathBuf>,
}

/// Sets what a branch must know of the others.
fn join_branches(jobs: &mut [Job], overrides: &Overrides, settings: &Settings) -> std::result::Result<(), String> {
    let distinct: foldhash::HashSet<_> = jobs.iter().map(Job::sink_identity).collect();
    if distinct.len() < jobs.len() && overrides.sink.is_none() {
        return Err("two of its sinks are the same; give each its own folder or table".into());
    }
    let rejects = jobs.iter().filter_map(|job| Some(job.rejects.as_ref()?.identity.clone()));
    let sinks = Sinks {
        places: jobs.iter().map(|job| job.sink.identity()).chain(rejects).collect(),
        files: jobs.iter().flat_map(|job| job.sink.files()).collect(),
    };
    // Rows that one branch decodes must serve the others.
    let with_origins = jobs.iter().any(|job| job.read.with_origins);
    for job in jobs {
        Arc::make_mut(&mut job.read).with_origins = with_origins;
        job.exclude_own_files(&sinks, settings).map_err(|error| {
            format!("the job's own files cannot be told from the source's ({error}); keep them apart")
        })?;
    }
    Ok(())
}

fn check_delta(table: &Section, location: &store::Location, folder: &Template) {
    if !location.abilities().has_create_only {
        table.complain(
            "format",
            "a Delta table needs a create-only write to keep its writers apart, and FTP and SFTP have none; \
             use a local folder or an object store, or another format",
        );
    } else if folder.is_dated() {
        table.complain("url", "a Delta table is one folder, so its URL cannot have a date; use `partition_by`");
    }
}

fn partition_columns(value: Value) -> std::result::Result<Vec<String>, String> {
    let names = super::units::strings(value)?;
    for (index, name) in names.iter().enumerate() {
        if let Some(why) = partition_fault(name) {
            return Err(format!("{name:?} cannot name folders, because {why}; rename it in [columns] or a recipe"));
        } else if names[..index].iter().any(|earlier| name_key(earlier) == name_key(name)) {
            return Err(format!("{name:?} is named twice; remove one"));
        }
    }
    Ok(names)
}
