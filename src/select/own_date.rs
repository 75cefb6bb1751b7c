//! From the dates in a path back to the logical time that selects it.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::template::Date;
use super::{Candidate, NamePattern, SelectOptions, Window};
use crate::values::pattern::Pattern;

impl SelectOptions {
    /// What the job makes of this path at the time that the path itself spells, however long ago that is.
    pub fn at_own_date(&self, path: &str) -> Option<Candidate> {
        let folders = NamePattern::exact(&self.folder).ok()?;
        let splits = path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..]));
        [("", path)].into_iter().chain(splits).find_map(|(folder, name)| {
            let mut found = Vec::new();
            for (pattern, text) in [(&folders, folder)].into_iter().chain(self.pattern.iter().map(|own| (own, name))) {
                let texts = pattern.find(text)?.dates;
                found.extend(pattern.template.dates().zip(texts).filter_map(|(date, text)| Some((date, text?))));
            }
            let guesses = found.iter().rev().filter_map(|(last, _)| self.guess_time(&found, last));
            guesses.chain([Timestamp::now()]).find_map(|time| self.recogniser(Window::at(time))(path))
        })
    }

    /// Reads the texts as one, since each may have only the year or the month. Where they differ, `last` counts.
    fn guess_time(&self, found: &[(&Date, String)], last: &Date) -> Option<Timestamp> {
        let in_order = || found.iter().chain(found.iter().filter(|(date, _)| std::ptr::eq(*date, last)));
        let (patterns, texts): (Vec<_>, Vec<_>) =
            in_order().map(|(date, text)| (date.pattern.as_str(), &**text)).unzip();
        let moment = Pattern::legacy(&patterns.join("|")).ok()?.parse(texts.join("|").as_bytes())?;
        let clock = Timestamp::from_second(moment.seconds).ok()?.to_zoned_datetime(TimeZone::UTC).datetime();
        Some(last.without_offsets(clock.to_zoned_datetime(self.timezone.clone()).ok()?).timestamp())
    }
}
