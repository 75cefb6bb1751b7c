//! What goes into a statement, and what comes out of one.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::diagnostic::Diagnostic;
use crate::ledger::{LedgerError, Result};

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { [$($crate::ledger::sql::Value::from($value)),*] };
}
pub(crate) use params;

macro_rules! into_value {
    ($($value:ident: $from:ty => $to:expr,)+) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from($value: $from) -> Self {
                $to
            }
        }
    )+};
}

into_value! {
    number: i64 => Self::Integer(number),
    count: u64 => Self::Integer(count as i64),
    count: u32 => Self::Integer(count.into()),
    truth: bool => Self::Integer(truth.into()),
    time: Timestamp => Self::Integer(time.as_millisecond()),
    count: Option<u64> => count.map_or(Self::Null, Self::from),
    time: Option<Timestamp> => time.map_or(Self::Null, Self::from),
    text: &'a str => Self::Text(text.into()),
    text: &'a String => Self::Text(text.into()),
    text: String => Self::Text(text.into()),
    text: &'a Option<String> => text.as_ref().map_or(Self::Null, Self::from),
    problem: &'a Option<Diagnostic> => problem.as_ref().map_or(Self::Null, |problem| problem.to_stored().into()),
    bytes: &'a [u8] => Self::Blob(bytes.into()),
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Blob(bytes) => Value::Blob(bytes.into_owned().into()),
        }
    }
}

pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl<'a> Row<'a> {
    pub fn value(&self, index: usize) -> Result<Value<'a>> {
        let value = match self {
            Self::Sqlite(row) => super::sqlite::value(row, index),
            Self::Postgres(row) => super::postgres::value(row, index),
        };
        value.ok_or(LedgerError::Column(index))
    }

    pub fn get<T: FromValue<'a>>(&self, index: usize) -> Result<T> {
        T::from_value(self.value(index)?).ok_or(LedgerError::Column(index))
    }
}

pub trait FromValue<'a>: Sized {
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! from_value {
    ($($to:ty: $pattern:pat => $result:expr,)+) => {$(
        impl<'a> FromValue<'a> for $to {
            fn from_value(value: Value<'a>) -> Option<Self> {
                if let $pattern = value { Some($result) } else { None }
            }
        }
    )+};
}

from_value! {
    i64: Value::Integer(number) => number,
    u64: Value::Integer(number) => number.unsigned_abs(),
    bool: Value::Integer(number) => number != 0,
    Timestamp: Value::Integer(millis) => Timestamp::from_millisecond(millis).unwrap_or_default(),
    &'a str: Value::Text(Cow::Borrowed(text)) => text,
    String: Value::Text(text) => text.into_owned(),
    Diagnostic: Value::Text(text) => Diagnostic::from_stored(text.into_owned()),
    Vec<u8>: Value::Blob(bytes) => bytes.into_owned(),
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}
