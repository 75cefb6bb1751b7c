//! The part of a delivery's name that tells the values of the parameters in a query, as in `[region=emea]`.
//!
//! A value gives the same name whether it is a default or comes from a command line.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::fingerprint;
use crate::select::{Params, Template};

/// Ends the name of a parameter that lets one in, and selects nothing.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(token|secret|pass(word|wd)?|pwd?|signature|(^|api|access|auth|subscription)[-_]?key|^sig|^auth)$")
        .expect("the pattern is valid")
});

/// The values of a job's parameters, and the names of those that a command line has given.
pub(super) struct JobParams {
    pub all: Params,
    pub given: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Variant {
    /// Each encoded name and value, with whether a command line has given it.
    pairs: Vec<(String, String, bool)>,
}

fn has(text: &str, parameter: &str) -> bool {
    text.contains(&format!("${{{parameter}}}"))
}

impl Variant {
    pub fn of_sql(sql: &str, params: &JobParams) -> Self {
        Self::new(params, |name| has(sql, name), |name| CREDENTIAL.is_match(name))
    }

    /// A new token must load nothing twice, and any other value may be secret too.
    pub fn of_url_query(query: &str, params: &JobParams) -> Self {
        let pairs = || query.split('&').map(|pair| pair.split_once('=').unwrap_or(("", pair)));
        let selects = |name: &str| {
            !CREDENTIAL.is_match(name)
                && pairs().any(|(key, value)| has(key, name) || has(value, name) && !CREDENTIAL.is_match(key))
        };
        Self::new(params, selects, |_| true)
    }

    fn new(params: &JobParams, is_used: impl Fn(&str) -> bool, is_hidden: impl Fn(&str) -> bool) -> Self {
        let encoded = |text: &str| String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes()));
        let pair = |(name, value): (&String, &String)| {
            let shown = if is_hidden(name) { fingerprint::hash(value) } else { encoded(value) };
            (encoded(name), shown, params.given.contains(name))
        };
        Self { pairs: params.all.iter().filter(|(name, _)| is_used(name)).map(pair).collect() }
    }

    fn joined(&self, [open, close]: [&str; 2], pair: impl Fn(&(String, String, bool)) -> String) -> String {
        let pairs = Vec::from_iter(self.pairs.iter().map(pair)).join("&");
        if pairs.is_empty() { pairs } else { format!("{open}{pairs}{close}") }
    }

    pub fn text(&self) -> String {
        self.joined(["[", "]"], |(name, value, _)| format!("{name}={value}"))
    }

    /// A pattern for the text under the same defaults, whatever a command line gives in place of its present values.
    pub fn under_same_defaults(&self) -> Template {
        Template::of_text(&self.joined([r"\[", r"\]"], |(name, value, is_given)| {
            format!("{}={}", regex::escape(name), if *is_given { "[^&]*".into() } else { regex::escape(value) })
        }))
    }

    /// A pattern for the text under any parameters.
    pub fn any() -> Template {
        Template::of_text(r"(?:\[.*=.*\])?")
    }
}
