//! The files in an archive, and which of them a job reads.

use std::io;

use crate::decode::blob::damaged;
use crate::decode::{ReadOptions, Result, Stop, limits, unreadable};
use crate::diagnostic::Code;

#[derive(Clone)]
pub(super) struct Entry {
    pub name: String,
    pub size: u64,
    /// Its index in a zip, and elsewhere the offset of its bytes.
    pub place: u64,
}

/// With forward slashes, and without the `./` that tar puts in front.
pub(super) fn clean_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches("./").to_owned()
}

pub(super) fn base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}

pub(super) fn matches(member: &regex::Regex, name: &str) -> bool {
    member.is_match(name) || member.is_match(base_name(name))
}

pub(super) fn is_wanted(name: &str, options: &ReadOptions) -> bool {
    let is_hidden = |part: &str| part == "__MACOSX" || (part.starts_with('.') && !part.trim_matches('.').is_empty());
    !base_name(name).is_empty()
        && !name.split('/').any(is_hidden)
        && options.member.as_ref().is_none_or(|member| matches(member, name))
        && !options.skip_members.as_ref().is_some_and(|skipped| matches(skipped, name))
}

pub(super) fn check_count(count: usize) -> Result<()> {
    if count > limits::MEMBERS {
        let cause = format!("the archive has more than {} members, which is the limit", limits::MEMBERS);
        return Err(unreadable(Code::Limit, cause, "ask the sender for several archives"));
    }
    Ok(())
}

pub(super) fn cut_off(kind: &str, detail: impl std::fmt::Display) -> Stop {
    damaged(io::Error::other(format!("the {kind} archive is cut off or damaged ({detail})")))
}
