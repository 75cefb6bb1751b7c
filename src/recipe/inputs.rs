//! Which of a file's columns a recipe needs no types for, and so has read as text.

use std::collections::BTreeSet;

use super::Recipe;
use super::data::{Frame, Vector};
use super::definition::{Action, Header, Use};
use crate::schema::{Column, Schema, Type};

impl Recipe {
    /// Makes text of the inferred columns that it handles as text, which is how Wrangler would have read them, and of
    /// those that it drops unread, whose values must not hold a file. Gives the positions of those that are text
    /// whatever their values.
    ///
    /// `typed_dates` says whether the files store dates as such, so that there is no spelling to parse, if it is known.
    pub fn keep_text(
        &self,
        schema: &mut Schema,
        typed_dates: Option<bool>,
        is_inferred: impl Fn(&str) -> bool,
    ) -> Vec<usize> {
        let mut always = Vec::new();
        for (source, used) in self.text_inputs(schema) {
            let column = &mut schema.columns[source];
            let is_date = column.kind.moment_kind().is_some();
            let takes_dates = used == Use::TextOrDate && typed_dates.unwrap_or(is_date);
            let stays = match column.kind {
                Type::Bytes | Type::Json | Type::List | Type::Struct | Type::Map => true,
                kind => takes_dates && (is_date || kind == Type::Untyped),
            };
            if !stays && is_inferred(&column.name) {
                *column = Column::new(&column.name, Type::Text);
                always.extend((!takes_dates).then_some(source));
            }
        }
        always
    }

    /// Follows the columns through the steps, in a frame without rows.
    fn text_inputs(&self, schema: &Schema) -> Vec<(usize, Use)> {
        let mut frame = Frame::new(0, jiff::Timestamp::UNIX_EPOCH);
        for (index, column) in schema.columns.iter().enumerate() {
            frame.put(&column.name, Vector::nulls(0)).source = Some(index);
        }
        let (mut inputs, mut unread) = (Vec::new(), BTreeSet::from_iter(0..schema.columns.len()));
        let present = |frame: &Frame| frame.columns().filter_map(|column| column.source).collect::<BTreeSet<_>>();
        for step in &self.steps {
            if step.may_read_any {
                unread.retain({
                    let present = present(&frame);
                    move |source| !present.contains(source)
                });
            }
            for (name, used) in step.uses.iter().filter(|(_, used)| *used != Use::Names) {
                let Some(source) = frame.named(name).and_then(|column| column.source) else { continue };
                unread.remove(&source);
                inputs.extend(matches!(used, Use::Text | Use::TextOrDate).then_some((source, *used)));
            }
            match &step.action {
                Action::Each(apply) => apply(&mut frame),
                Action::WithHeader(apply) => apply(&mut frame, &Header::new()),
                Action::Gather(start) if start().keeps_all() => break,
                Action::Gather(_) => {}
            }
        }
        inputs.extend(unread.difference(&present(&frame)).map(|source| (*source, Use::Text)));
        inputs
    }
}
