//! Refusals of a load that the database would take, and that would double, lose or misorder rows.

use arrow::datatypes::Schema;

use super::DELIVERY;
use super::database::{Database, has_any};
use super::kind::Kind;
use super::layout::{Layout, Plan};
use super::records::{Records, unfound};
use crate::diagnostic::{Code, Diagnostic};
use crate::sink::merge::check_order_is_sure;
use crate::sink::value::column_of;
use crate::sink::{Load, Removal, Result, SinkError};

/// Before a first load. The records go by the table's name, so a table that was renamed or restored has none.
pub fn check_has_no_history(database: &mut dyn Database, plan: &Plan) -> Result<()> {
    let has_rows =
        !plan.is_new && plan.layout.delivery.is_some() && has_any(database, &format!("{DELIVERY} IS NOT NULL"))?;
    // In this order, since the rows may be those of a rival that has just committed.
    if has_rows && Records(database).last_number()? == 0 {
        return Err(SinkError::inconsistent(
            format!(
                "{} has rows with a {DELIVERY} but no load records under that name, so files could load twice",
                database.table()
            ),
            format!(
                "if it had \
             another name or spelling, change table_name in the _ingestd_ tables, or else set its {DELIVERY} to null"
            ),
        ));
    }
    Ok(())
}

/// Before every row is deleted, so the table's references to itself do not matter.
pub fn check_can_clear(database: &mut dyn Database) -> Result<()> {
    let Some(reason) = cascade(database, false)? else { return Ok(()) };
    Err(SinkError::inconsistent(format!("a snapshot {reason}"), "fill such a table with [sink] mode = \"merge\""))
}

/// Before the rows of a file's earlier version are deleted. Those that `unload` deletes are meant to go for good.
pub fn check_can_replace(database: &mut dyn Database, load: &Load) -> Result<()> {
    if load.removed.iter().any(|old| old.why != Removal::Unloaded)
        && let Some(reason) = cascade(database, true)?
    {
        let remedy = "take that action off the key and run `ingestd retry`, or dismiss the file with `ingestd skip`";
        let reason = Diagnostic::new(Code::CannotReplace, format!("replacing its earlier version {reason}"));
        return Err(unfound(load, reason.instruct(remedy), |_| true));
    }
    Ok(())
}

/// What a foreign key does on a delete is not undone when the same key is added again.
fn cascade(database: &mut dyn Database, counts_own: bool) -> Result<Option<String>> {
    let found = database.scan(&database.cascades())?;
    Ok(found.iter().find_map(|row| match &row[..] {
        [table, is_own] if counts_own || is_own != "1" => Some(format!(
            "deletes rows before it adds any, and the ON DELETE action of a foreign key would delete or change rows of {table}"
        )),
        _ => None,
    }))
}

/// Before a load takes rows out, which it finds by their `_delivery`.
pub fn check_can_remove(layout: &Layout, load: &Load) -> Result<()> {
    if load.removed.is_empty() || layout.delivery.is_some() {
        return Ok(());
    }
    let cause = format!(
        "the table has no integer column {DELIVERY} of 32 bits or more, so the file's earlier rows cannot be found"
    );
    let remedy = "add that column for later loads, or set [source] on_change to \"append\" or \"ignore\"";
    Err(unfound(load, Diagnostic::new(Code::CannotReplace, cause).advise(remedy), |_| true))
}

pub fn check_can_order(layout: &Layout, schema: &Schema, load: &Load) -> Result<()> {
    let target = layout.targets.iter().find(|target| Some(&target.name) == layout.order_by.as_ref());
    let target = target.filter(|target| matches!(target.kind, Kind::Text(_)));
    target.map_or(Ok(()), |target| check_order_is_sure(&column_of(schema.field(target.source)), load))
}
