//! Reads from a SQLite file, which is opened read-only. One statement is one consistent read.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, params_from_iter};

use super::column::Kind;
use super::result::{Failure, Result, Target, Writer};
use crate::store::StoreError;
use crate::store::request::{Bound, Statement};

const LONGEST_LOCK: Duration = Duration::from_secs(20);

pub(super) async fn read(file: &Path, statement: &Statement, target: Target) -> Result<Writer> {
    let (file, statement) = (file.to_owned(), statement.clone());
    let reading = tokio::task::spawn_blocking(move || read_blocking(&file, &statement, target));
    reading.await.map_err(|error| StoreError::refused(error.to_string()))?
}

fn read_blocking(file: &Path, statement: &Statement, target: Target) -> Result<Writer> {
    let failed = |error: Error| {
        let message = format!("{}: {error}", file.display());
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::unavailable(message).into(),
            _ if message.contains("no such table") => Failure::NoSuchTable(StoreError::refused(message)),
            _ => StoreError::refused(message).into(),
        }
    };
    let database = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(failed)?;
    database.busy_timeout(LONGEST_LOCK).map_err(failed)?;
    let mut prepared = database.prepare(&super::sql(statement, '"', |number| format!("?{number}"))).map_err(failed)?;
    // Any column may hold any kind of value, whatever type it is declared with.
    let mut writer = target.start(&Vec::from_iter(prepared.column_names().map(|name| (name.into(), Kind::Any))))?;
    let bind = |value: &Bound| {
        let fraction = value.text.parse().ok().filter(|_| value.has_fraction()).map(Value::Real);
        value.integer().map(Value::Integer).or(fraction).unwrap_or_else(|| Value::Text(value.text.clone()))
    };
    let values = if let Statement::Query { values, .. } = statement { &values[..] } else { &[] };
    let mut rows = prepared.query(params_from_iter(values.iter().map(bind))).map_err(failed)?;
    while !writer.is_full()
        && let Some(row) = rows.next().map_err(failed)?
    {
        writer.add_row(|index, column| {
            row.get_ref(index).map(|value| column.push_any(value)).map_err(|error| error.to_string())
        })?;
    }
    Ok(writer)
}
