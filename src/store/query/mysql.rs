//! Reads from MySQL or MariaDB, in one read-only transaction.

use futures::FutureExt;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{Error, Value};

use super::column::{Column, Kind, days_since_1970};
use super::result::{Failure, Result, Target, Writer};
use crate::connect::database::{DatabaseUrl, mysql};
use crate::connect::{Connection, Deadline};
use crate::store::request::{Bound, Statement};

const NO_SUCH_TABLE: u16 = 1146;
const BINARY_CHARSET: u16 = 63;

pub(super) async fn read(
    url: &DatabaseUrl,
    connection: &Connection,
    statement: &Statement,
    target: Target,
    patience: Deadline,
) -> Result<Writer> {
    let failed = |error: Error| match mysql::classify(url, &error) {
        missing if matches!(&error, Error::Server(reply) if reply.code == NO_SUCH_TABLE) => {
            Failure::NoSuchTable(missing)
        }
        other => other.into(),
    };
    let mut client = mysql::connect(url, connection).await?;
    // A server's own `sql_select_limit` would cut the result without a word.
    let limit = target.most_rows.unwrap_or(u64::MAX);
    for setup in [
        &format!("SET NAMES utf8mb4, time_zone = '+00:00', sql_select_limit = {limit}"),
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT",
    ] {
        patience.wait(url, client.query_drop(setup)).await?.map_err(failed)?;
    }
    let prepared =
        patience.wait(url, client.prep(super::sql(statement, '`', |_| "?".into()))).await?.map_err(failed)?;
    if prepared.num_columns() == 0 {
        return target.start(&[]);
    }
    let bind = |value: &Bound| value.integer().map_or_else(|| value.text.as_str().into(), Value::Int);
    let values =
        if let Statement::Query { values, .. } = statement { values.iter().map(bind).collect() } else { Vec::new() };
    let mut rows = patience.wait(url, client.exec_iter(&prepared, values)).await?.map_err(failed)?;
    let columns = Vec::from_iter(rows.columns_ref().iter().map(|own| (own.name_str().into_owned(), kind_of(own))));
    let mut writer = target.start(&columns)?;
    while !writer.is_full() {
        // Most rows have come already, and a timer for each would cost more than reading it.
        let mut next = std::pin::pin!(rows.next());
        let next = match next.as_mut().now_or_never() {
            Some(next) => next,
            None => patience.wait(url, next).await?,
        };
        let Some(row) = next.map_err(failed)? else { break };
        writer.add_row(|index, column| push(row.as_ref(index).unwrap_or(&Value::NULL), column))?;
    }
    Ok(writer)
}

fn kind_of(column: &mysql_async::Column) -> Kind {
    use ColumnType::*;
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    match column.column_type() {
        MYSQL_TYPE_LONGLONG if is_unsigned => Kind::Uint,
        MYSQL_TYPE_BIT => Kind::Uint,
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR => Kind::Int,
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Kind::Float,
        // The size that the server reckons for an expression is only a guess.
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL if column.org_table_ref().is_empty() => Kind::Digits,
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let sign_and_mark = i64::from(!is_unsigned) + i64::from(column.decimals() > 0);
            Kind::decimal(i64::from(column.column_length()) - sign_and_mark, column.decimals().into())
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Kind::Date,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => Kind::Timestamp,
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => Kind::Instant,
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => Kind::Duration,
        MYSQL_TYPE_JSON => Kind::Json,
        MYSQL_TYPE_NULL => Kind::Any,
        _ if column.character_set() == BINARY_CHARSET => Kind::Bytes,
        _ => Kind::Text,
    }
}

fn push(value: &Value, column: &mut Column) -> std::result::Result<(), String> {
    let micros = |seconds: i64, micros: u32| seconds * 1_000_000 + i64::from(micros);
    let clock = |hour: u8, minute: u8, second: u8| i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    match (value, &column.kind) {
        (Value::NULL, _) => column.push_null(),
        (&Value::Int(number), Kind::Int | Kind::Uint) => column.push(number),
        (&Value::UInt(number), Kind::Int | Kind::Uint) => column.push(number),
        (&Value::Float(number), Kind::Float) => column.push_short_float(number),
        (&Value::Double(number), Kind::Float) => column.push(number),
        (Value::Bytes(bits), Kind::Uint) => {
            column.push(bits.iter().fold(0u64, |all, byte| all << 8 | u64::from(*byte)))
        }
        (Value::Bytes(text), Kind::Decimal(..) | Kind::Digits) => column.push_digits(&String::from_utf8_lossy(text))?,
        (Value::Bytes(bytes), Kind::Text | Kind::Json | Kind::Bytes) => column.push_bytes(bytes),
        (&Value::Date(year, month, day, hour, minute, second, rest), Kind::Date | Kind::Timestamp | Kind::Instant) => {
            let date = jiff::civil::Date::new(year as i16, month as i8, day as i8);
            let days = days_since_1970(date.map_err(|_| "it has a zero date, or another that no calendar has")?);
            match column.kind {
                Kind::Date => column.push(days),
                _ => column.push(micros(i64::from(days) * 86_400 + clock(hour, minute, second), rest)),
            }
        }
        (&Value::Time(is_negative, days, hour, minute, second, rest), Kind::Duration) => {
            let length = micros(i64::from(days) * 86_400 + clock(hour, minute, second), rest);
            column.push(if is_negative { -length } else { length });
        }
        _ => return Err("the server sent a value of another type than it announced".into()),
    }
    Ok(())
}
