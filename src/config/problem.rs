//! A fault in a config file, shown without secrets.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents, SourceCode,
    SourceSpan, SpanContents,
};
use regex::Regex;
use serde::Serialize;

use crate::diagnostic::{Code, Diagnostic, some_of};

/// What follows a key that takes a secret, and a password inside a URL.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:pas\w*|pw\w*|secret\w*|\w*key\w*|token|\w*hook\w*|authorization|headers[\w.-]*|service_account)"?\s*[=:]\s*(\S.*)|:/*[^/:@\s]*:(.*)@"#)
        .expect("the pattern is valid")
});

/// The part of a line that may be a secret.
pub fn secret_in(line: &str) -> Option<Range<usize>> {
    SECRETS.captures(line)?.iter().skip(1).flatten().next().map(|found| found.range())
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub cause: String,
    pub fix: Option<String>,
    /// For a problem in a template: the job files that it breaks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<PathBuf>,
    /// The line's text with its secrets masked, and the place in it.
    #[serde(skip)]
    excerpt: Option<(String, Range<usize>)>,
}

impl Problem {
    /// The fix is what follows the first `; ` of `message`.
    pub fn new(file: &Path, message: &str) -> Self {
        let (cause, fix) =
            message.split_once("; ").map_or((message, None), |(cause, fix)| (cause, Some(fix.to_owned())));
        Self { file: file.to_owned(), line: None, cause: cause.to_owned(), fix, jobs: Vec::new(), excerpt: None }
    }

    pub(super) fn at(mut self, text: &str, span: Range<usize>) -> Self {
        let at = text.floor_char_boundary(span.start);
        let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let mut line = text[start..].lines().next().unwrap_or_default().to_owned();
        // A line inside a long string has no key, and may be part of a private key.
        let is_key_text = !line.contains([' ', '[', '"']) && line.len() > 40;
        let secret = secret_in(&line);
        let mut span = at - start..span.end.max(at) - start;
        if let Some(secret) = secret.or(is_key_text.then_some(0..line.len())) {
            line.replace_range(secret.clone(), "***");
            span = span.start.min(secret.start)..span.end;
        }
        self.line = Some(text[..start].matches('\n').count() + 1);
        let span = line.floor_char_boundary(span.start)..line.floor_char_boundary(span.end);
        self.excerpt = Some((line, span));
        self
    }

    /// A misspelt key may be that of a secret, so its value is masked.
    pub(super) fn at_unknown_key(self, text: &str, key: Range<usize>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(key.end));
        let mask = if after.trim_start().starts_with(']') { "]" } else { " = ***" };
        self.at(&format!("{before}{mask}"), key)
    }

    pub fn diagnostic(&self) -> Diagnostic {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let problem = Diagnostic::new(Code::Config, &self.cause).within(format!("{}{line}", self.file.display()));
        problem.advise(self.fix.clone().unwrap_or_default())
    }

    pub fn render(&self, color: bool) -> String {
        let jobs: Vec<_> = self.jobs.iter().filter_map(|job| job.file_name()?.to_str()).collect();
        let jobs = if jobs.is_empty() { String::new() } else { format!(" (for {})", some_of(&jobs)) };
        let mut diagnostic = MietteDiagnostic::new(format!("{}{jobs}", self.cause));
        diagnostic.help = self.fix.clone();
        let report = match (&self.excerpt, self.line) {
            (Some((text, span)), Some(line)) => {
                let source = Excerpt { file: self.file.display().to_string(), text: text.clone(), line };
                miette::Report::new(diagnostic.with_label(LabeledSpan::underline(span.clone())))
                    .with_source_code(source)
            }
            _ => miette::Report::new(MietteDiagnostic {
                message: format!("{}: {}", self.file.display(), self.cause),
                ..diagnostic
            }),
        };
        let theme = if color { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut text = String::new();
        let handler = GraphicalReportHandler::new_themed(theme).with_context_lines(0).with_wrap_lines(false);
        handler.render_report(&mut text, report.as_ref()).map_or_else(|_| self.to_string(), |()| text)
    }
}

/// One whole line of a file, since the lines around it may hold secrets.
struct Excerpt {
    file: String,
    text: String,
    line: usize,
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (text, whole) = (self.text.as_bytes(), (0..self.text.len()).into());
        Ok(Box::new(MietteSpanContents::new_named(self.file.clone(), text, whole, self.line - 1, span.offset(), 1)))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic().fmt(f)
    }
}

#[derive(Clone, Debug, Default)]
pub struct ConfigError {
    pub problems: Vec<Problem>,
}

impl ConfigError {
    /// Says a problem once, however many jobs share its file.
    pub fn add(&mut self, other: Self) {
        for new in other.problems {
            let is_same = |old: &&mut Problem| Problem { jobs: new.jobs.clone(), ..Problem::clone(old) } == new;
            match self.problems.iter_mut().find(is_same) {
                Some(old) => old.jobs.extend(new.jobs),
                None => self.problems.push(new),
            }
        }
    }
}

impl From<Problem> for ConfigError {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem] }
    }
}
