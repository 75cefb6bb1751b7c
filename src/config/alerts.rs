//! `[alerts]`, in `ingestd.toml` and in a job.

use super::keys::table;
use super::section::Section;
use super::{endpoint, shapes, units};
use crate::alerts::{AlertOptions, Format, Kind, check_url};
use crate::store::Secret;

table! {
    /// [Monitoring](monitoring.md#alerts) shows the messages. A job's keys come before those of `ingestd.toml`.
    AlertKeys "`[alerts]`" {
        /// The URL that alerts are posted to.
        WEBHOOK: shapes::Secret = Optional,
        /// The shape of the messages.
        FORMAT: Format = Otherwise("`\"slack\"` for `hooks.slack.com`, else `\"json\"`"),
        /// The kinds to send, of `"missing"`, `"held"`, `"drift"`, `"failing"` and `"config"`. `[]` sends none.
        ON: Vec<Kind> = Otherwise("All"),
        /// How long a job under `serve` must keep failing before that is sent. A refused login is sent at once.
        FAILING_AFTER: shapes::Duration = Otherwise("`\"2m\"`"),
        /// The least time between two alerts of one job and kind. What comes up meanwhile goes into the next.
        PAUSE: shapes::Duration = Otherwise("`\"5m\"`"),
    }
}

pub(super) fn read(section: &mut Section, shared: &AlertOptions) -> AlertOptions {
    let base = section.document.folder.clone();
    let webhook = section.parse(AlertKeys::WEBHOOK, |value| match endpoint::secret(value, &base)? {
        Secret::Literal(url) => check_url(&url).map(|_| Secret::Literal(url)),
        reference => Ok(reference),
    });
    AlertOptions {
        // Another webhook need not be of the same service.
        format: section.get(AlertKeys::FORMAT).or(shared.format.filter(|_| webhook.is_none())),
        webhook: webhook.or_else(|| shared.webhook.clone()),
        on: section.get(AlertKeys::ON).unwrap_or_else(|| shared.on.clone()),
        failing_after: section.parse(AlertKeys::FAILING_AFTER, units::duration).unwrap_or(shared.failing_after),
        pause: section.parse(AlertKeys::PAUSE, units::duration).unwrap_or(shared.pause),
    }
}
