//! Text with `${…}` parameters.

use std::collections::BTreeMap;

use jiff::{Span, Unit, ZonedDateTime};

use crate::values::pattern::Pattern;

pub type Params = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub(super) enum Part {
    Text(String),
    /// A parameter's value, which a regex must match literally.
    Value(String),
    Date(Date),
    /// The file's name, or its name without the extension.
    File {
        stem: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Date {
    offsets: Vec<Span>,
    pub pattern: Pattern,
}

impl Date {
    pub fn render(&self, time: &ZonedDateTime) -> String {
        self.pattern.format(&self.shifted(time))
    }

    fn shifted(&self, time: &ZonedDateTime) -> ZonedDateTime {
        self.offsets.iter().fold(time.clone(), |time, offset| time.saturating_add(*offset))
    }

    /// Whether its offsets are whole steps of its pattern, so that its text changes when the logical time's does.
    fn is_whole(&self) -> bool {
        let has = |letter| self.pattern.as_str().contains(letter);
        let is_whole = |offset: &Span| {
            (offset.get_hours() == 0 || self.pattern.finest_unit() < Unit::Day)
                && (offset.get_days() == 0 && offset.get_weeks() == 0 || has('d'))
                && (offset.get_months() == 0 || has('M') && !has('d'))
        };
        self.offsets.iter().all(is_whole)
    }

    /// The logical time at which it would show this one.
    pub fn without_offsets(&self, shown: ZonedDateTime) -> ZonedDateTime {
        self.offsets.iter().rev().fold(shown, |time, offset| time.saturating_sub(*offset))
    }

    /// `-1d+2h:yyyyMMdd`
    fn parse(text: &str) -> Result<Self, String> {
        let (mut rest, pattern) = text.split_once(':').ok_or("a date needs a pattern, as in ${date:yyyyMMdd}")?;
        let mut offsets = Vec::new();
        while !rest.is_empty() {
            let (term, next) = rest.split_at(
                rest.char_indices().skip(1).find(|(_, sign)| "+-".contains(*sign)).map_or(rest.len(), |(at, _)| at),
            );
            let unit = term.trim_start_matches(['+', '-']).trim_start_matches(|digit: char| digit.is_ascii_digit());
            let offset = term
                .parse()
                .ok()
                .filter(|_| term.starts_with(['+', '-']) && ["h", "d", "w", "mo", "y"].contains(&unit));
            offsets.push(offset.ok_or_else(|| {
                format!("`{term}` is not an offset; write one as in ${{date-1d:yyyyMMdd}}, with h, d, w, mo or y")
            })?);
            rest = next;
        }
        let pattern: Pattern = pattern.parse()?;
        if pattern.finest_unit() == Unit::Second {
            return Err("a date parameter cannot have seconds; match them with \\d\\d after it".into());
        }
        Ok(Self { offsets, pattern })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Template {
    pub(super) parts: Vec<Part>,
}

impl Template {
    /// `${file}` and `${stem}` are known only `with_file`. `$${` stands for `${`.
    pub fn parse(text: &str, params: &Params, with_file: bool) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                parts.push(Part::Text(format!("{before}${{")));
                rest = after;
                continue;
            }
            let (name, after) = after.split_once('}').ok_or("a `${` never closes; end the parameter with `}`")?;
            let date = name.strip_prefix("date").filter(|rest| rest.is_empty() || rest.starts_with([':', '+', '-']));
            let part = match (params.get(name), date) {
                (Some(value), _) => Part::Value(value.clone()),
                (None, Some(date)) => Part::Date(Date::parse(date)?),
                (None, None) if with_file && (name == "file" || name == "stem") => Part::File { stem: name == "stem" },
                (None, None) => {
                    let similar = crate::values::closest(name, params.keys().map(String::as_str));
                    let hint =
                        similar.map(|similar| format!("did you mean `{similar}`? Otherwise ")).unwrap_or_default();
                    return Err(format!(
                        "unknown parameter `{name}`; {hint}add it to [params] or pass --param {name}=VALUE"
                    ));
                }
            };
            parts.extend([Part::Text(before.into()), part]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self { parts })
    }

    pub fn of_text(text: &str) -> Self {
        Self { parts: Vec::from_iter((!text.is_empty()).then(|| Part::Text(text.into()))) }
    }

    /// The dates of these templates for a file's name, each between two texts. One that follows from an earlier day or
    /// month is left out, so that a range has the name of its start.
    pub fn of_dates<'a>(templates: impl Iterator<Item = &'a Self>, before: &str, after: &str) -> Self {
        let mut dates = Vec::from_iter(templates.flat_map(Self::dates).cloned());
        let any_time = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        dates.sort_by_key(|date| (date.pattern.as_str().to_owned(), date.shifted(&any_time).timestamp()));
        dates.dedup_by(|later, first| {
            later.pattern.as_str() == first.pattern.as_str() && later.is_whole() && first.is_whole()
        });
        let parts = dates.into_iter().flat_map(|date| {
            let pattern = date.pattern.as_str().replace('/', "-").parse().unwrap_or(date.pattern);
            [Self::of_text(before).parts, vec![Part::Date(Date { pattern, ..date })], Self::of_text(after).parts]
                .concat()
        });
        Self { parts: parts.collect() }
    }

    pub fn then(&self, next: &Self) -> Self {
        Self { parts: [&self.parts[..], &next.parts].concat() }
    }

    /// As a pattern, it matches only its own text.
    pub fn literal(&self) -> Self {
        let literal = |part: &Part| if let Part::Text(text) = part { Part::Value(text.clone()) } else { part.clone() };
        Self { parts: self.parts.iter().map(literal).collect() }
    }

    /// As a pattern, it matches its own text under any values of its parameters. `None` if it has none.
    pub fn for_any_params(&self) -> Option<Self> {
        let is_value = |part: &Part| matches!(part, Part::Value(_));
        let open = |(own, literal): (&Part, Part)| if is_value(own) { Part::Text(".*".into()) } else { literal };
        self.parts
            .iter()
            .any(is_value)
            .then(|| Self { parts: self.parts.iter().zip(self.literal().parts).map(open).collect() })
    }

    /// For the query of a URL, in which a value must stay one value.
    pub fn render_in_url(&self, time: &ZonedDateTime) -> String {
        let piece = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            other => {
                url::form_urlencoded::byte_serialize(Self { parts: vec![other.clone()] }.render(time, "").as_bytes())
                    .collect()
            }
        };
        self.parts.iter().map(piece).collect()
    }

    pub(super) fn dates(&self) -> impl Iterator<Item = &Date> {
        self.parts.iter().filter_map(|part| if let Part::Date(date) = part { Some(date) } else { None })
    }

    pub fn is_dated(&self) -> bool {
        self.dates().next().is_some()
    }

    /// As a folder, the one that it is in or below at every date.
    pub fn fixed_folder(&self) -> String {
        let text =
            |part: &Part| if let Part::Text(text) | Part::Value(text) = part { Some(text.clone()) } else { None };
        let start = String::from_iter(self.parts.iter().map_while(text));
        let end = if self.is_dated() { start.rfind('/').unwrap_or(0) } else { start.len() };
        start[..end].trim_end_matches('/').to_owned()
    }

    /// Whether the text differs for each file.
    pub fn names_one_file(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::File { .. }))
    }

    /// How often the text can change, if it does.
    pub(super) fn finest_unit(&self) -> Option<Unit> {
        let unit = |date: &Date| {
            if date.offsets.iter().any(|offset| offset.get_hours() != 0) { Unit::Hour } else { Unit::Day }
                .min(date.pattern.finest_unit())
        };
        self.dates().map(unit).min()
    }

    pub fn render(&self, time: &ZonedDateTime, file: &str) -> String {
        let piece = |part: &Part| match part {
            Part::Text(text) | Part::Value(text) => text.clone(),
            Part::Date(date) => date.render(time),
            Part::File { stem } => file.rsplit_once('.').filter(|_| *stem).map_or(file, |(stem, _)| stem).to_owned(),
        };
        self.parts.iter().map(piece).collect()
    }

    /// A regex for this text at any time and for any file.
    pub fn regex(&self) -> String {
        let piece = |part: &Part| match part {
            Part::Text(text) | Part::Value(text) => regex::escape(text),
            Part::Date(date) => date.pattern.regex(),
            Part::File { .. } => "[^/]+".into(),
        };
        self.parts.iter().map(piece).collect()
    }

    /// Splits a URL into the folders that never change and the dated rest.
    pub fn split_at_first_date(&self) -> (String, Self) {
        let mut fixed = String::new();
        for (index, part) in self.parts.iter().enumerate() {
            let (Part::Text(text) | Part::Value(text)) = part else {
                let start = fixed.split_off(fixed.rfind('/').map_or(0, |slash| slash + 1));
                let mut parts: Vec<_> =
                    [Part::Text(start)].into_iter().chain(self.parts[index..].iter().cloned()).collect();
                if let Some(Part::Text(end)) = parts.last_mut() {
                    end.truncate(end.trim_end_matches('/').len());
                }
                return (if fixed.is_empty() { ".".into() } else { fixed }, Self { parts });
            };
            fixed.push_str(text);
        }
        (fixed, Self::default())
    }

    /// The text with each date's pattern in its place.
    pub fn outline(&self) -> String {
        let piece = |part: &Part| match part {
            Part::Text(text) | Part::Value(text) => text.clone(),
            Part::Date(date) => format!("{{{}}}", date.pattern.as_str()),
            Part::File { .. } => "{file}".into(),
        };
        self.parts.iter().map(piece).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(text: &str) -> Result<Template, String> {
        Template::parse(text, &Params::from([("region".into(), "emea".into())]), true)
    }

    #[test]
    fn renders_parameters_and_calendar_offsets() {
        let time = "2026-03-31T00:30[Europe/Berlin]".parse().unwrap();
        let text = "${region}/${date-1mo:yyyy-MM-dd}/${date-1d+2h:ddHH}/$${x}/${stem}.done";
        assert_eq!(template(text).unwrap().render(&time, "a.b.csv"), "emea/2026-02-28/3002/${x}/a.b.done");
    }

    #[test]
    fn splits_a_url_at_the_folder_of_its_first_date() {
        let (fixed, dated) = template("s3://lake/${region}/day=${date:yyyyMMdd}/in/").unwrap().split_at_first_date();
        assert_eq!((fixed.as_str(), dated.outline().as_str()), ("s3://lake/emea/", "day={yyyyMMdd}/in"));
    }

    #[test]
    fn explains_each_mistake() {
        for (text, hint) in [
            ("${regoin}", "`region`"),
            ("${date}", "pattern"),
            ("${date-1m:yyyy}", "mo"),
            ("${date:YYYY}", "yyyy"),
            ("${a", "}"),
        ] {
            assert!(template(text).unwrap_err().contains(hint), "{text}");
        }
    }
}
