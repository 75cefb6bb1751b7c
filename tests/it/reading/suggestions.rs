//! Follows the setting that a hold suggests.

use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use ingestd::decode::{DecodeError, Input, Plan, decode};
use ingestd::schema::Schema;

use super::Expect::{Held, Warns};
use super::check;

/// Without settings, the file is held with `words` in the reason. With the suggested one, it gives `rows`.
#[track_caller]
pub fn check_suggestion(name: &str, content: impl AsRef<[u8]>, words: &str, rows: &str) {
    check(name, &content, "", &Held(words));
    let plan = Arc::new(Plan::new(Arc::default(), &Schema::default(), Schema::default(), true));
    let (blob, scratch) = (Arc::new(Bytes::copy_from_slice(content.as_ref())), std::env::temp_dir());
    let input = Input { name, blob, constants: &[], scratch: &scratch, sample: None };
    let Err(DecodeError::Unreadable(reason)) = decode(&input, &plan, &mut |_| ControlFlow::Continue(())) else {
        panic!("{name} is not refused");
    };
    let setting = reason.setting.as_ref().unwrap_or_else(|| panic!("no setting in: {reason}"));
    check(
        name,
        &content,
        &format!("{} = {}", setting.key, toml::Value::try_from(&setting.value).unwrap()),
        &Warns(rows, ""),
    );
}
