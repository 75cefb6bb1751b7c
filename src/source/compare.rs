//! What a fetched file is to the sink: new, the same, grown or changed.

use md5::Md5;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::Xxh3;

use super::Source;
use super::fetched::{Fetched, hex};
use crate::config::{Duplicates, OnChange};
use crate::context::Result;
use crate::diagnostic::{Code, Diagnostic};
use crate::history::{History, Neighbours, current};
use crate::ledger::{By, Delivered, Fate, FileState, KeptFor, Owner};
use crate::select::Candidate;
use crate::sink::{Delivery, Mode, Sink, Which};
use crate::store::{self, Entry};
use crate::values::natural_order;

const CHECKSUM_FILE_BYTES: u64 = 16 << 20;

pub enum Verdict {
    /// Load it, in place of these deliveries.
    Load(Vec<Delivery>),
    Hold(Diagnostic),
    /// Nothing loads.
    Note(FileState, Option<Diagnostic>),
}

/// Compares files with the job's earlier deliveries.
pub struct Comparison<'s, 'a> {
    pub source: Source<'a>,
    pub history: &'s History<'a>,
    pub sink: &'a dyn Sink,
}

impl Comparison<'_, '_> {
    /// Asks the ledger at once for all that [`Self::verdict`] will want to know of these files.
    pub fn read_ahead<'f>(&self, files: &[Candidate], fetched: impl Iterator<Item = &'f Fetched>) -> Result<()> {
        let History { job, ledger, sink, state, .. } = self.history;
        let urls = files.iter().map(|file| &file.url);
        ledger.read_ahead(sink.id, By::Url, urls.filter(|url| self.history.has_delivered(url)))?;
        ledger.read_ahead(
            sink.id,
            By::Identity(state.id),
            files.iter().filter_map(|file| file.identity(&job.select)),
        )?;
        let compared = fetched.filter(|_| job.policy.duplicates == Some(Duplicates::Skip));
        Ok(ledger.read_ahead(sink.id, By::Hash(state.id), compared.filter_map(|fetched| fetched.hash().ok()))?)
    }

    /// Hashes the file only if there is something to compare with, since decoding would hash it for free.
    pub fn verdict(&self, file: &Candidate, fetched: &Fetched) -> Result<Verdict> {
        let history = self.history;
        if fetched.entry.size == 0 {
            return Ok(Verdict::Note(FileState::Empty, None));
        }
        if let Some(skipped) = history.skipped_hash(&file.url)
            && *skipped == fetched.hash()?
        {
            return Ok(Verdict::Note(FileState::Skipped, None));
        }
        let latest = if history.has_delivered(&file.url) { history.latest_of(&file.url)? } else { Vec::new() };
        let mut is_repeat = false;
        if !latest.is_empty() && !history.is_asked_for(&file.url) {
            let hash = fetched.hash()?;
            match current(&latest).find(|last| last.delivery.hash == hash) {
                None => {}
                Some(same) if !is_another_copy(same, &file.entry) => {
                    return Ok(Verdict::Note(FileState::Delivered, None));
                }
                Some(_) if history.job.policy.duplicates == Some(Duplicates::Load) => is_repeat = true,
                Some(_) => {
                    let reason =
                        "it has come again with the same bytes, which only [source] duplicates = \"load\" loads";
                    return Ok(Verdict::Note(FileState::Duplicate, Some(Diagnostic::new(Code::Duplicate, reason))));
                }
            }
        }
        if let Some(reason) = self.check_checksum(file, fetched)? {
            return Ok(Verdict::Hold(reason));
        }
        let mut replaces = match self.beside_own_name(file, fetched, &latest, is_repeat)? {
            Verdict::Load(replaces) => replaces,
            other => return Ok(other),
        };
        match self.beside_same_identity(file)? {
            Verdict::Load(others) => replaces.extend(others),
            other => return Ok(other),
        }
        if let Some(twin) = if replaces.is_empty() { self.skipped_twin(file, fetched)? } else { None } {
            let cause = format!("it has the same bytes as {}", history.job.select.name(&twin));
            return Ok(Verdict::Note(FileState::Duplicate, Some(Diagnostic::new(Code::Duplicate, cause))));
        }
        self.beside_last_dump(file, replaces)
    }

    /// In a merge, a full dump takes the place of all before it. In a history without dates, nothing takes the place of
    /// anything.
    fn beside_last_dump(&self, file: &Candidate, replaces: Vec<Delivery>) -> Result<Verdict> {
        let History { job, ledger, sink, .. } = self.history;
        let merge = job.sink_options.merge.as_ref().filter(|_| !job.has_dated_history());
        let Some(merge) = merge.filter(|merge| merge.goes_file_by_file()) else { return Ok(Verdict::Load(replaces)) };
        let live = if merge.full_dumps { ledger.live_among(sink.id, Which::All)? } else { Vec::new() };
        let last = live.last().map(|last| &last.delivery.url);
        if let Some(later) = last.filter(|last| job.file_order().precedes(&file.url, last))
            && !self.history.is_asked_for(&file.url)
        {
            let cause = format!("it would undo the full dump {}, which comes after it", job.select.name(later));
            let remedy = "dismiss it with `ingestd skip`, or if it is the newer one, load it with `ingestd reload`";
            return Ok(Verdict::Hold(Diagnostic::new(Code::Superseded, cause).instruct(remedy)));
        }
        let replaced = if merge.keeps_history { Vec::new() } else { live };
        Ok(Verdict::Load(replaced.into_iter().map(|old| old.delivery).collect()))
    }

    /// Follows `on_change`.
    fn beside_own_name(
        &self,
        file: &Candidate,
        fetched: &Fetched,
        latest: &[Delivered],
        is_repeat: bool,
    ) -> Result<Verdict> {
        let History { job, ledger, sink, reloading, .. } = self.history;
        let (reloading, is_snapshot) = (reloading.contains(&file.url), job.sink_options.mode == Mode::Snapshot);
        // Appended deliveries pile up under one name, and only the last of them can be replaced.
        let live = match job.policy.on_change {
            _ if latest.is_empty() => Vec::new(),
            OnChange::Append if !is_snapshot && job.policy.version.is_none() => {
                latest.iter().filter(|own| own.fate == Fate::Live).map(|own| own.delivery.clone()).collect()
            }
            _ => ledger.live_of(sink.id, &file.url)?,
        };
        if job.policy.version.is_some() {
            // A kept copy is wanted in the sink, even if it has been there before.
            let hash = fetched.hash()?;
            if let Some(same) = live.iter().rfind(|delivery| delivery.hash == hash) {
                let is_there = self.sink.missing_outputs(std::slice::from_ref(same), sink.last_load)?.is_empty();
                return Ok(if is_there {
                    Verdict::Note(FileState::Delivered, None)
                } else {
                    Verdict::Load(vec![same.clone()])
                });
            }
        }
        Ok(Verdict::Load(match (live.last(), job.policy.on_change) {
            (None, _) => Vec::new(),
            (Some(_), OnChange::Append) if reloading => Vec::from_iter(self.same_export(file, fetched, &live)?),
            _ if reloading || is_snapshot => live,
            (_, OnChange::Ignore) => return Ok(Verdict::Note(FileState::Ignored, None)),
            (_, OnChange::Replace) => live,
            _ if is_repeat => Vec::new(),
            (Some(last), _) if has_grown(last, fetched)? => vec![last.clone()],
            (Some(last), OnChange::Append) if self.is_held_by_fellow(last)? => {
                let cause = "another sink has held its earlier version, which this one has, so it may be a correction";
                return Ok(Verdict::Hold(Diagnostic::new(Code::Changed, cause).instruct(
                    "if it is, replace that version's rows with `ingestd reload`; if not, skip that version in the \
                     other sink and run `ingestd retry`",
                )));
            }
            (_, OnChange::Append) => Vec::new(),
            (_, OnChange::Hold) if job.policy.version.is_some() => {
                let reason = Diagnostic::new(Code::Changed, "the sink has other rows of this file");
                return Ok(Verdict::Hold(reason.advise("pass --on-change replace or --on-change append")));
            }
            (_, OnChange::Hold) => {
                let cause = "it has changed since it was loaded, which may be a correction or a new export";
                return Ok(Verdict::Hold(Diagnostic::new(Code::Changed, cause).instruct(
                    "set [source] on_change to \"replace\", \"append\" or \"ignore\", or replace this file's rows with \
                     `ingestd reload`",
                )));
            }
        }))
    }

    /// Of the exports that have piled up under the file's name, the one that it is a version of. Other bytes are the next
    /// export, which must not cost the one before its rows.
    fn same_export(&self, file: &Candidate, fetched: &Fetched, live: &[Delivery]) -> Result<Option<Delivery>> {
        let (hash, stamps_content) = (fetched.hash()?, self.source.store().abilities().stamps_content);
        for old in live.iter().rev() {
            let is_same = old.hash == hash || stamps_content && old.stamp.as_deref() == Some(&*file.stamp());
            if is_same || has_grown(old, fetched)? || self.is_held_by_fellow(old)? {
                return Ok(Some(old.clone()));
            }
        }
        Ok(None)
    }

    fn is_held_by_fellow(&self, delivery: &Delivery) -> Result<bool> {
        for spool in self.source.spool.of_fellows()? {
            if spool.find(&delivery.url, &delivery.hash)?.is_some_and(|copy| copy.kept_for == KeptFor::Held) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The file replaces those with its `identity`, unless one of them seems to be the later version.
    fn beside_same_identity(&self, file: &Candidate) -> Result<Verdict> {
        let History { job, known, reloading, .. } = self.history;
        let Some(identity) = file.identity(&job.select) else { return Ok(Verdict::Load(Vec::new())) };
        let mut same = self.history.live_with_identity_of(file)?;
        if let Some(reason) = self.former_jobs_claim(file, &identity, same.is_empty())? {
            return Ok(Verdict::Hold(reason));
        }
        same.retain(|other| other.delivery.url != file.url && !job.is_for_other_params(&other.delivery.url));
        // This file was held or incomplete when its correction loaded, so it is the earlier of the two.
        let has_overtaken = |other: &&Delivered| {
            known.note(file).is_some_and(|note| note.since <= other.loaded_at)
                && natural_order(&file.url, &other.delivery.url).is_lt()
        };
        // A snapshot follows the source, and a kept copy has been asked for.
        let goes_by_name = job.sink_options.mode != Mode::Snapshot && job.policy.version.is_none();
        let is_later = |other: &&Delivered| {
            has_overtaken(other) || goes_by_name && is_later_version(&other.delivery.url, &file.url)
        };
        if let Some(later) = same.iter().find(is_later).filter(|_| !reloading.contains(&file.url)) {
            let later = job.select.name(&later.delivery.url);
            let cause =
                format!("{later} has the same [source] identity and has loaded, and seems to be the later version");
            let remedy = "dismiss this one with `ingestd skip`, or load it in that one's place with `ingestd reload`";
            return Ok(Verdict::Hold(Diagnostic::new(Code::Superseded, cause).instruct(remedy)));
        }
        Ok(Verdict::Load(same.into_iter().map(|other| other.delivery).collect()))
    }

    /// A job on this source that is gone may be this one under another name and `match`, or another supplier. So a file
    /// with the identity of one of its files may be a correction, unless a third job has taken that one's place.
    fn former_jobs_claim(&self, file: &Candidate, identity: &str, is_first: bool) -> Result<Option<Diagnostic>> {
        let (history, source) = (self.history, self.history.job.source_identity());
        let may_be_former = |other: &&Owner| is_first && other.source == source && !history.is_asked_for(&file.url);
        for other in history.others().filter(may_be_former).filter(|other| history.is_gone(other, self.source.context))
        {
            if let Some(earlier) = history.ledger.live_with_identity(history.sink.id, other.id, identity)?.pop()
                && !Neighbours::of(history.job, self.source.context).any_takes(&earlier.delivery.url)
            {
                let earlier = history.job.select.name(&earlier.delivery.url);
                let cause = format!(
                    "{earlier} has the same [source] identity, and was loaded by job {}, which is gone",
                    other.name
                );
                let remedy =
                    "load this file beside it with `ingestd reload`; if it is a correction, unload that one first";
                return Ok(Some(Diagnostic::new(Code::Superseded, cause).instruct(remedy)));
            }
        }
        Ok(None)
    }

    /// Under `duplicates = "skip"`, the URL of another file with these bytes. A name may come back to its own.
    fn skipped_twin(&self, file: &Candidate, fetched: &Fetched) -> Result<Option<String>> {
        let History { job, ledger, sink, state, reloading, .. } = self.history;
        if job.policy.duplicates != Some(Duplicates::Skip) || reloading.contains(&file.url) {
            return Ok(None);
        }
        let hash = fetched.hash()?;
        let Some(twin) = ledger.live_with_hash(sink.id, state.id, &hash)? else { return Ok(None) };
        let has_had_them =
            self.history.has_delivered(&file.url) && ledger.last_with_bytes(sink.id, &file.url, &hash)?.is_some();
        Ok((!has_had_them).then_some(twin.delivery.url))
    }

    /// Why the file must be held, if its marker is a checksum that it does not have.
    fn check_checksum(&self, file: &Candidate, fetched: &Fetched) -> Result<Option<Diagnostic>> {
        let Some(marker) = file.marker_entry().filter(|_| file.has_checksum()) else { return Ok(None) };
        let found = if marker.path.to_ascii_lowercase().ends_with("md5") {
            digest::<Md5>(fetched)?
        } else {
            digest::<Sha256>(fetched)?
        };
        let bytes = if marker.size > CHECKSUM_FILE_BYTES {
            Default::default()
        } else {
            self.source.wait(store::read_all(&**self.source.store(), marker))?
        };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Ok(match stated_checksum(&text, file.name(), found.len()) {
            Some(stated) if stated.eq_ignore_ascii_case(&found) => None,
            Some(stated) => Some(
                Diagnostic::new(Code::Checksum, format!("its checksum is {found}, but {} says {stated}", marker.path))
                    .advise("the upload may be incomplete"),
            ),
            None => Some(Diagnostic::new(Code::Checksum, format!("{} has no checksum for it", marker.path))),
        })
    }
}

/// Tells two uploads of the same bytes apart, which a stamp alone does not on an object store.
pub(super) fn copy_name(entry: &Entry) -> String {
    format!("{} {} {}", entry.path, entry.stamp, entry.modified.unwrap_or_default())
}

/// Whether `after` has removed the copy that loaded, so that this one must have been sent anew.
fn is_another_copy(loaded: &Delivered, entry: &Entry) -> bool {
    loaded.fate != Fate::Unloaded && loaded.removed_copy.as_ref().is_some_and(|removed| *removed != copy_name(entry))
}

/// As `a_v2.csv` is of `a.csv`, and `a_v10.csv` of `a_v9.csv`.
fn is_later_version(name: &str, of: &str) -> bool {
    let [later, earlier] = [name, of].map(|name| {
        let name = crate::decode::without_packing(name);
        name.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(name, |(stem, _)| stem)
    });
    let letters = |stem: &str| stem.replace(|letter: char| letter.is_ascii_digit(), "");
    later != earlier
        && (later.starts_with(earlier) || letters(later) == letters(earlier) && natural_order(of, name).is_lt())
}

/// Whether the file starts with the bytes of the `last` delivery, and goes on.
pub fn has_grown(last: &Delivery, fetched: &Fetched) -> Result<bool> {
    if fetched.entry.size <= last.size {
        return Ok(false);
    }
    let mut hasher = Xxh3::new();
    fetched.read_start(last.size, |bytes| hasher.update(bytes))?;
    Ok(hex(hasher.digest128()) == last.hash)
}

fn digest<D: Digest>(fetched: &Fetched) -> Result<String> {
    let mut hasher = D::new();
    fetched.read_start(fetched.entry.size, |bytes| hasher.update(bytes))?;
    Ok(data_encoding::HEXLOWER.encode(&hasher.finalize()))
}

/// The only checksum in the text, or the one on the line that names the file, as `md5sum` and its BSD form write it.
fn stated_checksum<'a>(text: &'a str, name: &str, digits: usize) -> Option<&'a str> {
    let checksum = |line: &'a str| {
        line.split([' ', '\t', '=', '\\'])
            .find(|word| word.len() == digits && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let lines: Vec<_> = text.lines().filter_map(|line| Some((line.trim_end(), checksum(line.trim_end())?))).collect();
    let names_file = |line: &str| {
        line.contains(&format!("({name})"))
            || line.strip_suffix(name).is_some_and(|before| before.ends_with([' ', '*', '/']))
    };
    lines.iter().find(|(line, _)| lines.len() == 1 || names_file(line)).map(|(_, checksum)| *checksum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_later_version_by_its_name() {
        for (earlier, later) in [("a.csv", "a_v2.csv"), ("a.csv.gz", "a (1).csv.gz"), ("a_v9.csv", "a_v10.csv")] {
            assert!(is_later_version(later, earlier) && !is_later_version(earlier, later), "{later}");
        }
        assert!(!is_later_version("a_old.csv", "a_new.csv") && !is_later_version("a.xlsx", "a.csv"));
    }

    #[test]
    fn finds_the_checksum_in_the_usual_forms() {
        for text in
            ["ABCD\r\n", "abcd  other.csv\n", "0000  xa.csv\nabcd *a.csv\n", "MD5 (b.csv) = 0000\nMD5 (a.csv) = abcd\n"]
        {
            assert_eq!(stated_checksum(text, "a.csv", 4).map(str::to_lowercase).as_deref(), Some("abcd"), "{text}");
        }
        assert_eq!(stated_checksum("0000  b.csv\n1111  c.csv\n", "a.csv", 4), None);
    }
}
