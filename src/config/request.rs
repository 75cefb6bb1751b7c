//! What `[source]` asks of its URL, and the names that its deliveries then have.

use std::sync::Arc;

use jiff::{Timestamp, ZonedDateTime};
use regex::RegexBuilder;
use toml::Value;

use super::endpoint::{self, Endpoint};
use super::keys::Key;
use super::query::{Query, Quoting};
use super::section::Section;
use super::source::SourceKeys;
use super::variant::{JobParams, Variant};
use super::{Settings, fingerprint, units};
use crate::connect::database::Engine;
use crate::select::{NamePattern, Params, SelectOptions, Template};
use crate::store::{ByPath, Database, Feed, Location, MailFilter, Statement, Wanted};
use crate::values::whole_regex;

/// A delivery's name, where the source gives it none.
pub(super) const QUERY_NAME: &str = "query";
const DOWNLOAD_NAME: &str = "download";
const FOLDER_KEYS: [&str; 5] = ["match", "recursive", "ready", "identity", "after"];

#[derive(Clone, Debug, Default)]
pub(super) enum Request {
    #[default]
    Files,
    /// The last part of a URL's path, what follows its `?`, and the values in that.
    Download(Template, Option<Template>, Variant),
    Table(Template),
    Query(Query),
    Attachments(MailFilter),
}

/// `[source]`, as far as it says where the deliveries are.
pub(super) struct Place {
    pub endpoint: Endpoint,
    /// The dated end of the folder's URL.
    pub folder: Template,
    pub request: Request,
    /// Set if the job has one name at each logical time.
    pub names: Option<Names>,
    /// Stands for the text of a `query`.
    pub query_hash: Option<String>,
    pub most_billed_bytes: u64,
}

pub(super) struct Names {
    pub own: Template,
    /// Under any values of the parameters.
    pub any: Option<NamePattern>,
    /// Without those that other defaults of a query's parameters give.
    pub under_same_defaults: Option<NamePattern>,
}

impl JobParams {
    pub fn read(mut section: Section, overrides: &Params) -> Self {
        let text = |value: Value| match value {
            Value::String(text) => Ok(text),
            Value::Array(_) | Value::Table(_) => Err("a parameter is one value; write text or a number".to_owned()),
            other => Ok(other.to_string()),
        };
        let mut all: Params = section
            .keys()
            .into_iter()
            .filter_map(|name| Some((name.clone(), section.parse_any(&name, text)?)))
            .collect();
        all.extend(overrides.clone());
        Self { all, given: overrides.keys().cloned().collect() }
    }
}

/// Parts the URL of one file on the web into that of its folder, its name and its query.
fn split_download(url: &str) -> Option<(&str, &str, Option<&str>)> {
    let is_web = ["http://", "https://"]
        .iter()
        .any(|start| url.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)));
    let url = url.split('#').next().filter(|_| is_web)?;
    let (path, query) = url.split_once('?').map_or((url, None), |(path, query)| (path, Some(query)));
    // A date's pattern may have slashes.
    let is_outside_date = |at: &usize| path[..*at].rfind("${") <= path[..*at].rfind('}');
    let slash = path.match_indices('/').map(|(at, _)| at).skip(2).filter(is_outside_date).last();
    let (folder, name) = slash.map_or((path, ""), |at| path.split_at(at + 1));
    (!name.is_empty() || query.is_some()).then_some((folder, name, query))
}

pub(super) fn read(section: &mut Section, params: &JobParams, settings: &Settings) -> Option<Place> {
    let mut download = None;
    let parse = |url: String, base: &std::path::Path| {
        // A parameter may hold the whole of a URL.
        let whole = params.all.iter().find(|(name, _)| url == format!("${{{name}}}"));
        let url = whole.map_or(url, |(_, value)| value.replace("${", "$${"));
        let Some((folder, name, query)) = split_download(&url) else {
            return endpoint::parse_url_with(&url, &params.all, base, Location::parse_source);
        };
        let name =
            Template::parse(&percent_encoding::percent_decode_str(name).decode_utf8_lossy(), &params.all, false)?;
        if name.outline().contains('/') {
            return Err("the file's name has a slash in it; give each folder a ${date:…} of its own".into());
        }
        let variant = Variant::of_url_query(query.unwrap_or_default(), params);
        let query = query.map(|query| Template::parse(query, &params.all, false)).transpose()?;
        download = Some(Request::Download(name, query, variant));
        endpoint::parse_url_with(folder, &params.all, base, Location::parse_source)
    };
    let url = section.parse_path(SourceKeys::URL, parse);
    let found = endpoint::with_connection(section, url, SourceKeys::CONNECTION, settings);
    let feed = found.as_ref().and_then(|(endpoint, _)| endpoint.location.feed());
    let (query, mail) =
        (read_query(section, (SourceKeys::TABLE, SourceKeys::QUERY), feed, &params.all), read_mail(section, feed));
    let most_billed_bytes = section.parse(SourceKeys::MAX_BILLED, units::size).unwrap_or_default();
    let request = download.or(query).or(mail).unwrap_or_default();
    let (endpoint, folder) = found.clone()?;
    check_keys(section, feed, &request, &folder);
    let names = request.names(section, &folder, params);
    let query_hash =
        section.text("query").map(|sql| fingerprint::hash(&Vec::from_iter(sql.split_whitespace()).join(" ")));
    Some(Place { endpoint, folder, request, names, query_hash, most_billed_bytes })
}

pub(super) fn read_query(
    section: &mut Section,
    (table, query): (Key<String>, Key<String>),
    feed: Option<&Feed>,
    params: &Params,
) -> Option<Request> {
    let quoting = match feed {
        Some(Feed::Database(Database::Server(url))) if url.engine == Engine::Mysql => Quoting::Backslash,
        Some(Feed::Database(Database::BigQuery { .. })) => Quoting::Backslash,
        _ => Quoting::Standard,
    };
    let table = section.parse(table, |name: String| {
        let name = Template::parse(&name, params, false)?;
        let is_usable = crate::store::fault(&name.outline()).is_none() && !name.outline().contains('/');
        is_usable
            .then_some(name)
            .ok_or_else(|| "this name cannot be used; select from the table with `query`".to_owned())
    });
    let query = section.parse(query, |sql: String| Query::parse(&sql, params, quoting));
    if matches!(feed, Some(Feed::Database(_))) && section.has("table") == section.has("query") {
        section.complain("query", "a database needs either `table` or `query`; write one, as in table = \"orders\"");
    }
    table.map(Request::Table).or(query.map(Request::Query))
}

fn read_mail(section: &mut Section, feed: Option<&Feed>) -> Option<Request> {
    let any_case =
        |source: &str| RegexBuilder::new(source).case_insensitive(true).build().map_err(|error| error.to_string());
    let sender = section.parse(SourceKeys::SENDER, |text: String| any_case(whole_regex(&text)?.as_str()));
    let subject = section.parse(SourceKeys::SUBJECT, |text: String| whole_regex(&text).and_then(|_| any_case(&text)));
    if matches!(feed, Some(Feed::Mail(_))) && !section.has("sender") {
        let message = "anyone can send mail, so the job must say whose to take; add sender = 'reports@example\\.com'";
        section.complain("url", message);
    }
    Some(Request::Attachments(MailFilter { sender: sender?, subject }))
}

fn check_keys(section: &Section, feed: Option<&Feed>, request: &Request, folder: &Template) {
    let (kind, own, others): (_, &[&str], &[&str]) = match (feed, request) {
        (None, _) => ("a folder", &[], &[]),
        (Some(Feed::Web { .. }), Request::Download(..)) => {
            ("the URL of one file", &[], &["match", "recursive", "identity", "after"])
        }
        (Some(Feed::Web { .. }), _) => ("an index page", &[], &["after"]),
        (Some(Feed::Mail(_)), _) => ("a mailbox", &["sender", "subject"], &["recursive", "ready"]),
        (Some(Feed::Database(Database::BigQuery { .. })), _) => {
            ("a database", &["table", "query", "max_billed"], &FOLDER_KEYS)
        }
        (Some(Feed::Database(_)), _) => ("this database", &["table", "query"], &FOLDER_KEYS),
    };
    let special = ["table", "query", "max_billed", "sender", "subject"].into_iter().filter(|key| !own.contains(key));
    for key in special.chain(others.iter().copied()).filter(|key| section.has(key)) {
        section.complain(key, &format!("`{key}` does not apply to {kind}; remove it"));
    }
    if folder.is_dated() && matches!(feed, Some(Feed::Mail(_) | Feed::Database(_))) {
        section
            .complain("url", &format!("the URL of {kind} cannot have a date; put that in `match`, `table` or `query`"));
    }
}

impl Request {
    pub fn is_query(&self) -> bool {
        matches!(self, Self::Table(_) | Self::Query(_))
    }

    /// A name has whatever tells one delivery from another, and nothing that an edit of the job should correct.
    fn names(&self, section: &Section, folder: &Template, params: &JobParams) -> Option<Names> {
        let text = Template::of_text;
        // `open` is `after` as a pattern.
        let around = |before: Template, variant: &Variant, after: Template, open: Template| {
            let pattern = |variant: Template| NamePattern::new(before.then(&variant).then(&open)).ok();
            Names {
                own: before.then(&text(&variant.text())).then(&after),
                any: pattern(Variant::any()),
                under_same_defaults: pattern(variant.under_same_defaults()),
            }
        };
        Some(match self {
            Self::Files | Self::Attachments(_) => return None,
            Self::Table(name) => {
                let any = name.for_any_params().and_then(|any| NamePattern::new(any).ok());
                Names { own: name.clone(), any, under_same_defaults: None }
            }
            Self::Query(query) => {
                let variant = Variant::of_sql(section.text("query").unwrap_or_default(), params);
                let dates = Template::of_dates(query.values(), "_", "");
                around(text(QUERY_NAME), &variant, dates.clone(), dates.literal())
            }
            Self::Download(name, query, variant) => {
                let name = if name.outline().is_empty() { text(DOWNLOAD_NAME) } else { name.clone() };
                // The rest of a URL's query stays out, since it may have a token, which is secret and changes.
                let patterns = |all: &[&Template]| Template::of_dates(all.iter().copied(), "", "_").outline();
                let adds_dates = |query: &&Template| patterns(&[&name, folder, query]) != patterns(&[&name, folder]);
                let dates = Template::of_dates(query.iter().filter(adds_dates), "", "_");
                let open = dates.literal().then(&name.for_any_params().unwrap_or_else(|| name.literal()));
                around(Template::default(), variant, dates.then(&name), open)
            }
        })
    }

    pub fn wanted(&self, select: &SelectOptions) -> Wanted {
        match self.clone() {
            Self::Files => Wanted::Files,
            Self::Attachments(filter) => Wanted::Attachments(filter),
            Self::Query(query) => Wanted::Rows(by_path(select, move |_, time| query.at(time))),
            Self::Table(name) => Wanted::Rows(by_path(select, move |path, _| Statement::Table {
                name: path.into(),
                is_dated: name.is_dated(),
            })),
            Self::Download(name, query, variant) => {
                let own = by_path(select, move |path, time| {
                    let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
                    (
                        format!("{folder}{}", name.render(time, "")),
                        query.as_ref().map(|query| query.render_in_url(time)),
                    )
                });
                // Any other path is that of a `ready` marker.
                let variant = variant.text();
                Wanted::Download(Arc::new(move |path| own(path).or_else(|| Some((path.replace(&variant, ""), None)))))
            }
        }
    }
}

/// `make` gets a path that the job takes, and the logical time that it spells.
fn by_path<T>(select: &SelectOptions, make: impl Fn(&str, &ZonedDateTime) -> T + Send + Sync + 'static) -> ByPath<T> {
    let select = select.clone();
    Arc::new(move |path| {
        let time = select.at_own_date(path)?.date.unwrap_or_else(Timestamp::now);
        Some(make(path, &time.to_zoned_datetime(select.timezone.clone())))
    })
}
