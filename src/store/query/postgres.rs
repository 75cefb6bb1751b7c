//! Reads from PostgreSQL, in one read-only transaction.

use std::error::Error as StdError;
use std::pin::pin;

use bytes::BytesMut;
use futures::{FutureExt, StreamExt};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::postgres_values::{Wire, cast_for};
use super::result::{Failure, Result, Target, Writer};
use crate::connect::database::{DatabaseUrl, postgres};
use crate::connect::{Connection, Deadline};
use crate::store::request::Statement;

type Converted<T> = std::result::Result<T, Box<dyn StdError + Sync + Send>>;

/// A value that the server reads as it would a literal in quotes, in whatever type its place calls for.
#[derive(Debug)]
struct Literal<'a>(&'a str);

impl ToSql for Literal<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// A value in the server's binary form.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub(super) async fn read(
    url: &DatabaseUrl,
    connection: &Connection,
    statement: &Statement,
    target: Target,
    patience: Deadline,
) -> Result<Writer> {
    let failed = |error: tokio_postgres::Error| match postgres::classify(url, &error) {
        missing if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Failure::NoSuchTable(missing),
        other => other.into(),
    };
    let client = postgres::connect(url, connection).await?;
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = 'ISO, YMD'";
    patience.wait(url, client.batch_execute(begin)).await?.map_err(failed)?;
    let mut values = Vec::new();
    if let Statement::Query { values: own, timezone, .. } = statement {
        values.extend(own.iter().map(|value| Literal(&value.text)));
        patience
            .wait(url, client.execute("SELECT set_config('TimeZone', $1, true)", &[timezone]))
            .await?
            .map_err(failed)?;
    }
    let sql = super::sql(statement, '"', |number| format!("${number}"));
    let mut prepared = patience.wait(url, client.prepare(&sql)).await?.map_err(failed)?;
    let names = Vec::from_iter(prepared.columns().iter().map(|column| column.name().to_owned()));
    let casts = Vec::from_iter(prepared.columns().iter().map(|column| cast_for(column.type_())));
    if !names.is_empty() && (target.most_rows.is_some() || casts.iter().any(|cast| !cast.is_empty())) {
        let aliases = Vec::from_iter((0..names.len()).map(|number| format!("c{number}")));
        let list = Vec::from_iter(aliases.iter().zip(casts).map(|(alias, cast)| format!("{alias}{cast}"))).join(", ");
        let limit = target.most_rows.map_or("ALL".to_owned(), |most| most.to_string());
        let outer = format!("SELECT {list} FROM (\n{sql}\n) AS result ({}) LIMIT {limit}", aliases.join(", "));
        prepared = patience.wait(url, client.prepare(&outer)).await?.map_err(failed)?;
    }
    let wires =
        Vec::from_iter(prepared.columns().iter().map(|column| Wire::of(column.type_(), column.type_modifier())));
    let mut writer = target.start(&Vec::from_iter(names.into_iter().zip(wires.iter().map(Wire::kind))))?;

    let mut rows = pin!(patience.wait(url, client.query_raw(&prepared, values)).await?.map_err(failed)?);
    loop {
        // Most rows have come already, and a timer for each would cost more than reading it.
        let next = match rows.next().now_or_never() {
            Some(next) => next,
            None => patience.wait(url, rows.next()).await?,
        };
        let Some(row) = next.transpose().map_err(failed)? else { return Ok(writer) };
        writer.add_row(|index, column| {
            let value = row.try_get::<_, Option<Raw>>(index).map_err(|error| error.to_string())?;
            wires[index].push(value.map(|raw| raw.0), column)
        })?;
    }
}
