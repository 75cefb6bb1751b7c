//! Rows of values in a nameless file, for as long as one step runs.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use jiff::tz::TimeZone;

use crate::recipe::data::{Precision, Value, Width};
use crate::values::moment::{Moment, MomentKind};

const BUFFER_BYTES: usize = 32 << 10;

/// A row of a file, or a group.
pub(super) struct Row {
    /// Among all the rows that the step has seen. For a group, that of its first.
    pub number: u64,
    pub key: u128,
    pub values: Vec<Value<'static>>,
}

pub(super) struct Spill {
    file: BufWriter<File>,
    rows: u64,
    zones: Vec<Option<TimeZone>>,
}

impl Spill {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(scratch)?);
        Ok(Self { file, rows: 0, zones: Vec::new() })
    }

    pub fn push<'v>(&mut self, number: u64, key: u128, values: impl Iterator<Item = Value<'v>>) -> io::Result<()> {
        self.rows += 1;
        self.file.write_all(&number.to_le_bytes())?;
        self.file.write_all(&key.to_le_bytes())?;
        values.into_iter().try_for_each(|value| self.write(&value))
    }

    /// Each value starts with its type, a byte of detail and a number, which is the length of what follows.
    fn write(&mut self, value: &Value) -> io::Result<()> {
        let mut start = |kind: u8, detail: u8, number: u64, rest: &[u8]| {
            self.file.write_all(
                &(u128::from(number) << 16 | u128::from(detail) << 8 | u128::from(kind)).to_le_bytes()[..10],
            )?;
            self.file.write_all(rest)
        };
        let mut bytes = |kind, bytes: &[u8]| start(kind, 0, bytes.len() as u64, bytes);
        match value {
            Value::Decimal(value) => bytes(4, value.to_plain_string().as_bytes()),
            Value::Text(text) => bytes(5, text.as_bytes()),
            Value::Bytes(content) => bytes(6, content),
            Value::Json(text) => bytes(7, text.as_bytes()),
            Value::Null => start(0, 0, 0, &[]),
            Value::Bool(value) => start(1, (*value).into(), 0, &[]),
            Value::Integer(value, width) => start(2, *width as u8, value.cast_unsigned(), &[]),
            Value::Float(value, precision) => start(3, *precision as u8, value.to_bits(), &[]),
            Value::Moment(moment, zone) => {
                let place = self.zones.iter().position(|known| known == zone).unwrap_or_else(|| {
                    self.zones.push(zone.clone());
                    self.zones.len() - 1
                });
                let rest = [moment.nanos, place as u32].map(u32::to_le_bytes);
                start(8, moment.kind as u8, moment.seconds.cast_unsigned(), rest.as_flattened())
            }
            Value::List(items) => {
                start(9, 0, items.len() as u64, &[])?;
                items.iter().try_for_each(|item| self.write(item))
            }
            Value::Record(fields) => {
                start(10, 0, fields.len() as u64, &[])?;
                fields.iter().try_for_each(|(name, own)| self.write(&name.as_str().into()).and(self.write(own)))
            }
        }
    }

    /// Each row has `width` values.
    pub fn read(self, width: usize) -> io::Result<impl Iterator<Item = io::Result<Row>> + Send> {
        let mut file = self.file.into_inner()?;
        file.rewind()?;
        let mut reader = Reader { file: BufReader::with_capacity(BUFFER_BYTES, file), zones: self.zones };
        Ok((0..self.rows).map(move |_| {
            let (number, key) = (u64::from_le_bytes(reader.array()?), u128::from_le_bytes(reader.array()?));
            Ok(Row { number, key, values: (0..width).map(|_| reader.value()).collect::<io::Result<_>>()? })
        }))
    }
}

struct Reader {
    file: BufReader<File>,
    zones: Vec<Option<TimeZone>>,
}

impl Reader {
    fn array<const LENGTH: usize>(&mut self) -> io::Result<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    fn bytes(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    fn text(&mut self, length: u64) -> io::Result<String> {
        String::from_utf8(self.bytes(length)?).map_err(io::Error::other)
    }

    fn value(&mut self) -> io::Result<Value<'static>> {
        use MomentKind::{Date, Duration, Instant, Time, Timestamp};
        let [kind, detail, number @ ..] = self.array::<10>()?;
        let (detail, number) = (usize::from(detail), u64::from_le_bytes(number));
        Ok(match kind {
            0 => Value::Null,
            1 => Value::Bool(detail == 1),
            2 => Value::Integer(number.cast_signed(), [Width::Short, Width::Int, Width::Long][detail]),
            3 => Value::Float(f64::from_bits(number), [Precision::Single, Precision::Double][detail]),
            4 => self.text(number)?.parse::<bigdecimal::BigDecimal>().map_err(io::Error::other)?.into(),
            5 => self.text(number)?.into(),
            6 => self.bytes(number)?.into(),
            7 => Value::Json(self.text(number)?.into()),
            8 => {
                let [nanos, zone] = [self.array()?, self.array()?].map(u32::from_le_bytes);
                let kind = [Date, Time, Timestamp, Instant, Duration][detail];
                Value::Moment(Moment { kind, seconds: number.cast_signed(), nanos }, self.zones[zone as usize].clone())
            }
            9 => Value::List((0..number).map(|_| self.value()).collect::<io::Result<_>>()?),
            _ => {
                let mut field = || Ok((self.value()?.text().into_owned(), self.value()?));
                Value::Record((0..number).map(|_| field()).collect::<io::Result<_>>()?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_comes_back_the_same() {
        let moment = |kind| Moment { kind, seconds: -5, nanos: 7 };
        let decimal: bigdecimal::BigDecimal = "-1.50".parse().unwrap();
        let mut values: Vec<Value> = vec![
            Value::Null,
            true.into(),
            (-3i32).into(),
            i64::MIN.into(),
            0.1f32.into(),
            (-0.0).into(),
            decimal.into(),
        ];
        values.extend([
            "é".into(),
            vec![0, 255].into(),
            Value::Json("[1]".into()),
            moment(MomentKind::Duration).into(),
        ]);
        values.push(Value::Moment(moment(MomentKind::Instant), Some(TimeZone::fixed(jiff::tz::offset(2)))));
        values.push(Value::Record([("own".to_owned(), Value::List(values.clone().into()))].into()));
        let mut spill = Spill::new(&std::env::temp_dir()).unwrap();
        spill.push(1, u128::MAX, values.iter().cloned()).unwrap();
        let rows = Vec::from_iter(spill.read(values.len()).unwrap().map(Result::unwrap));
        assert_eq!(
            format!("{:?}", (rows.len(), rows[0].key, &rows[0].values)),
            format!("{:?}", (1, u128::MAX, values))
        );
    }
}
