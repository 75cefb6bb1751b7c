//! Why a call failed, as the pages get it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};

use crate::diagnostic::Diagnostic;
use crate::{config, context};

pub type Result<T = Value> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    /// At least one.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Problem {
    pub message: String,
    pub fix: Option<String>,
    /// Such as `read.delimiter`.
    pub key: Option<String>,
    pub recipe_line: Option<usize>,
}

impl From<config::Problem> for Problem {
    fn from(problem: config::Problem) -> Self {
        Self { message: problem.cause, fix: problem.fix, key: None, recipe_line: None }
    }
}

impl Failure {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { status, problems: vec![Problem { message: cause.to_string(), ..Problem::default() }] }
    }

    pub fn advise(mut self, fix: impl Into<String>) -> Self {
        self.problems[0].fix = Some(fix.into()).filter(|fix| !fix.is_empty());
        self
    }

    /// Of a source, a sink or the ledger.
    fn upstream(problem: &Diagnostic) -> Self {
        let (cause, remedy) = problem.cause_and_remedy(None);
        Self::new(StatusCode::BAD_GATEWAY, cause).advise(remedy)
    }

    pub fn bad_input(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// By a safety rule.
    pub fn refused(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn at(mut self, key: &str) -> Self {
        self.problems.iter_mut().for_each(|problem| problem.key = Some(key.to_owned()));
        self
    }

    pub fn message(&self) -> String {
        let parts = self.problems.iter().take(1).flat_map(|first| [Some(&*first.message), first.fix.as_deref()]);
        parts.flatten().collect::<Vec<_>>().join("; ")
    }

    /// A draft is wrong half of the time that it is being typed, so its problems are an answer like any other.
    pub fn as_answer(&self, mut empty: Value) -> Value {
        empty["problems"] = json!(self.problems);
        empty
    }
}

impl From<config::ConfigError> for Failure {
    fn from(error: config::ConfigError) -> Self {
        Self {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            problems: error.problems.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<context::Error> for Failure {
    fn from(error: context::Error) -> Self {
        Self::upstream(&error.diagnostic())
    }
}

impl From<crate::store::StoreError> for Failure {
    fn from(error: crate::store::StoreError) -> Self {
        Self::upstream(&error.diagnostic())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message(), "problems": self.problems }))).into_response()
    }
}
