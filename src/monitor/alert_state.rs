//! Works out which messages are due, from what is wrong now and what has been sent. It has no I/O and no clock.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::causes::Cause;
use super::message::{Item, Message, Phase};
use crate::config::{AlertKind, AlertOptions};
use crate::diagnostic::Diagnostic;

/// What is wrong, by its subject: a file, a deadline or a change of columns.
pub type Findings = BTreeMap<String, Diagnostic>;

/// The alerts of one job file. The ledger stores it as JSON, so its keys must stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertState {
    pub job: String,
    pub file: PathBuf,
    /// A daemon made the last poll, so the next one is due by the schedule.
    pub is_served: bool,
    /// The source and the sink of its last good version.
    pub ends: Option<(String, String)>,
    /// Those of the config alert, while it is open.
    pub config_problems: Vec<Diagnostic>,
    #[serde(rename = "pages")]
    kinds: BTreeMap<AlertKind, KindState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct KindState {
    open: BTreeMap<String, Alert>,
    /// The alerts that were sent and are now over, with how each ended. They stay until that is sent too.
    ended: BTreeMap<String, String>,
    last_fired: Option<Timestamp>,
    last_resolved: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Alert {
    detail: Diagnostic,
    #[serde(rename = "tell_at")]
    send_at: Timestamp,
    #[serde(rename = "is_told")]
    is_sent: bool,
    /// Its detail is no longer the one that was sent.
    #[serde(default)]
    has_changed: bool,
}

/// The end of the pause after the `last` message. One that lies in the future predates a clock change, and is ignored.
fn after_pause(last: Option<Timestamp>, pause: Duration, now: Timestamp) -> Timestamp {
    last.filter(|last| *last <= now).map_or(Timestamp::MIN, |last| last.checked_add(pause).unwrap_or(Timestamp::MAX))
}

impl Alert {
    fn is_due(&self) -> bool {
        !self.is_sent || self.has_changed
    }
}

impl KindState {
    fn fires_at(&self, pause: Duration, now: Timestamp) -> Option<Timestamp> {
        let first = self.open.values().filter(|alert| alert.is_due()).map(|alert| alert.send_at).min()?;
        Some(first.max(after_pause(self.last_fired, pause, now)))
    }

    /// Only a partial all-clear waits for the pause. The final one follows a message that waited, so it cannot flood.
    fn resolves_at(&self, pause: Duration, now: Timestamp) -> Option<Timestamp> {
        let pause = if self.open.values().any(|alert| alert.is_sent) { pause } else { Duration::ZERO };
        (!self.ended.is_empty()).then(|| after_pause(self.last_resolved, pause, now))
    }
}

impl AlertState {
    pub fn open(&self, kind: AlertKind) -> impl Iterator<Item = (&String, &Diagnostic)> {
        self.kinds.get(&kind).into_iter().flat_map(|state| &state.open).map(|(subject, alert)| (subject, &alert.detail))
    }

    /// The problems of the open config alert. For one of the first release, that is its whole text.
    pub fn open_config_problems(&self) -> &[Diagnostic] {
        match self.open(AlertKind::Config).next() {
            Some(_) if !self.config_problems.is_empty() => &self.config_problems,
            alert => alert.map_or(&[], |(_, detail)| std::slice::from_ref(detail)),
        }
    }

    pub fn unsent(&self, kind: AlertKind) -> Findings {
        let unsent =
            self.kinds.get(&kind).into_iter().flat_map(|state| &state.open).filter(|(_, alert)| !alert.is_sent);
        unsent.map(|(subject, alert)| (subject.clone(), alert.detail.clone())).collect()
    }

    /// Replaces the open alerts of one kind. A new one is sent from `send_at` on, if it lasts until then. `ending` says
    /// how the alert of a subject has ended.
    pub fn set(&mut self, kind: AlertKind, findings: &Findings, send_at: Timestamp, ending: impl Fn(&str) -> String) {
        if findings.is_empty() && !self.kinds.contains_key(&kind) {
            return;
        }
        let KindState { open, ended, .. } = self.kinds.entry(kind).or_default();
        let over = open.extract_if(.., |subject, _| !findings.contains_key(subject));
        ended.extend(over.filter(|(_, alert)| alert.is_sent).map(|(subject, _)| (subject.clone(), ending(&subject))));
        for (subject, detail) in findings {
            let new = || Alert {
                detail: Diagnostic::default(),
                send_at,
                is_sent: ended.remove(subject).is_some(),
                has_changed: false,
            };
            let alert = open.entry(subject.clone()).or_insert_with(new);
            // The first message may have had too many senders to name the one that never comes.
            alert.has_changed |= kind == AlertKind::Missing && alert.detail.to_string() != detail.to_string();
            alert.detail.clone_from(detail);
            alert.send_at = alert.send_at.min(send_at);
        }
    }

    /// Returns the messages that are due, and marks them as sent. Each kind gives at most one of each phase.
    pub fn take_messages(&mut self, options: &AlertOptions, now: Timestamp) -> Vec<Message> {
        let mut messages = Vec::new();
        for (&kind, state) in &mut self.kinds {
            let open = state.open.len();
            let mut send = |phase, items| messages.push(Message::new(&self.job, kind, phase, items, open, now));
            if !options.sends(kind) {
                state.ended.clear();
                continue;
            }
            if state.resolves_at(options.pause, now).is_some_and(|time| time <= now) {
                let ended = std::mem::take(&mut state.ended).into_iter();
                send(Phase::Resolved, ended.map(|(subject, detail)| Item::plain(subject, detail)).collect());
                state.last_resolved = Some(now);
            }
            if state.fires_at(options.pause, now).is_some_and(|time| time <= now) {
                let mut items = Vec::new();
                for (subject, alert) in state.open.iter_mut().filter(|(_, alert)| alert.is_due()) {
                    (alert.is_sent, alert.has_changed) = (true, false);
                    let cause = match kind {
                        AlertKind::Held => Cause::of(kind, subject, &alert.detail, &self.file),
                        _ => Cause::new("", &alert.detail, None),
                    };
                    items.push(Item::of(subject, cause));
                }
                send(Phase::Firing, items);
                state.last_fired = Some(now);
            }
        }
        messages
    }

    /// When a message that is being delayed falls due.
    pub fn next_message(&self, options: &AlertOptions, now: Timestamp) -> Option<Timestamp> {
        let kinds = self.kinds.iter().filter(|(kind, _)| options.sends(**kind)).map(|(_, state)| state);
        kinds
            .flat_map(|state| [state.fires_at(options.pause, now), state.resolves_at(options.pause, now)])
            .flatten()
            .min()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::diagnostic::Code;
    use crate::store::Secret;

    fn options() -> AlertOptions {
        AlertOptions { webhook: Some(Secret::Env("HOOK".into())), ..AlertOptions::default() }
    }

    fn step(
        alerts: &mut AlertState,
        subjects: impl IntoIterator<Item = u32>,
        second: i64,
        patience: i64,
    ) -> Vec<Message> {
        let findings = subjects.into_iter().map(|subject| (subject.to_string(), Diagnostic::default())).collect();
        let time = |second| Timestamp::from_second(second).unwrap();
        alerts.set(AlertKind::Held, &findings, time(second + patience), |_| "over".into());
        *alerts = serde_json::from_str(&serde_json::to_string(alerts).unwrap()).unwrap();
        alerts.take_messages(&options(), time(second))
    }

    #[test]
    fn what_ends_within_the_patience_is_never_told() {
        let mut alerts = AlertState::default();
        for (second, subjects) in [(0, 1), (100, 1), (110, 0), (130, 1), (249, 1)] {
            assert!(step(&mut alerts, 0..subjects, second, 120).is_empty());
        }
        assert_eq!(alerts.next_message(&options(), Timestamp::UNIX_EPOCH).unwrap().as_second(), 250);
        assert_eq!(step(&mut alerts, 0..1, 250, 120).len(), 1);
    }

    #[test]
    fn a_missing_delivery_is_sent_again_once_a_pause_when_it_lacks_something_else() {
        let mut alerts = AlertState::default();
        let mut sent = |lacks: &str, second| {
            let time = Timestamp::from_second(second).unwrap();
            alerts.set(
                AlertKind::Missing,
                &Findings::from([("Monday".into(), Diagnostic::new(Code::DeliveryMissing, lacks))]),
                time,
                |_| String::new(),
            );
            alerts.take_messages(&options(), time).pop().map(|message| message.items[0].detail.clone())
        };
        let heard =
            [("1, 2, 3", 0), ("1, 2", 10), ("2", 20), ("2", 300), ("2", 900)].map(|(lacks, at)| sent(lacks, at));
        assert_eq!(heard, [Some("1, 2, 3".into()), None, None, Some("2".into()), None]);
    }

    #[test]
    fn a_reader_of_the_messages_ends_up_knowing_what_is_wrong_and_is_not_flooded() {
        for seed in 0..200 {
            let (mut random, mut alerts) = (fastrand::Rng::with_seed(seed), AlertState::default());
            let (mut believed, mut wrong, mut fired) = (BTreeSet::new(), BTreeSet::new(), -300);
            for second in (0..3000).step_by(20) {
                let subject = random.u32(0..4);
                if second < 2600 && !wrong.remove(&subject) {
                    wrong.insert(subject);
                }
                for message in step(&mut alerts, wrong.clone(), second, 0) {
                    let mut subjects = message.items.iter().map(|item| item.subject.parse::<u32>().unwrap());
                    if message.state == Phase::Firing {
                        assert!(second - std::mem::replace(&mut fired, second) >= 300, "seed {seed}");
                        assert!(subjects.all(|subject| believed.insert(subject)), "seed {seed}");
                    } else {
                        assert!(subjects.all(|subject| believed.remove(&subject)), "seed {seed}");
                    }
                }
            }
            assert_eq!(believed, wrong, "seed {seed}");
        }
    }
}
