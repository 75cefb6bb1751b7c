//! Which of a job's declared columns each column of a file goes to.

use std::sync::Arc;

use crate::decode::{Plan, ReadOptions};
use crate::schema::{Declared, Schema};

/// One of a file's columns.
pub struct Field<'a> {
    /// As the job spells it. An imported schema may give it another name.
    pub source: String,
    /// The entries of `[columns]` or of the imported schema that take it.
    pub takers: Vec<&'a Declared>,
}

/// `names` are a file's own, and `groups` the named groups of its name, which follow them.
pub fn fields<'a>(options: &'a Arc<ReadOptions>, names: &[&str], groups: &[&str]) -> Vec<Field<'a>> {
    let plan = Plan::new(options.clone(), &Schema::default(), Schema::default(), false);
    let names = plan.rename_by_position(names.iter().map(|name| (*name).to_owned()).collect());
    let field = |source: String| {
        let takes = |declared: &&Declared| declared.sources().any(|own| own.trim() == source);
        Field { takers: options.rules.declared.iter().filter(takes).collect(), source }
    };
    plan.respell(names.iter().map(String::as_str).chain(groups.iter().copied())).into_iter().map(field).collect()
}
