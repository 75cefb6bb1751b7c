//! What the service manager is told. Without one, all of this does nothing.

use std::time::Duration;

use sd_notify::NotifyState;
use tokio::time::Instant;

pub(super) struct Systemd {
    /// How often the watchdog is fed, and when next.
    watchdog: Option<(Duration, Instant)>,
    status: String,
}

fn tell(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot notify the service manager: {error}");
    }
}

impl Systemd {
    pub fn new() -> Self {
        let watchdog = sd_notify::watchdog_enabled().map(|timeout| (timeout / 3, Instant::now()));
        Self { watchdog, status: String::new() }
    }

    pub fn ready(&mut self, status: String) {
        tell(&[NotifyState::Ready, NotifyState::Status(&status)]);
        self.status = status;
    }

    /// The time lets `Type=notify-reload` tell this reload from an earlier one.
    pub fn reloading(&self) {
        tell(&Vec::from_iter([NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now())));
    }

    pub fn set_status(&mut self, status: String) {
        if status != self.status {
            tell(&[NotifyState::Status(&status)]);
            self.status = status;
        }
    }

    /// Asks for `time` to do it in, whatever the unit's own timeout.
    pub fn stopping(&self, time: Duration) {
        let time = format!("EXTEND_TIMEOUT_USEC={}", time.as_micros());
        tell(&[NotifyState::Stopping, NotifyState::Status("stopping"), NotifyState::Custom(&time)]);
    }

    /// Only the scheduler's own loop calls this, so the watchdog starves if that loop hangs. Gives the next time to.
    pub fn feed_watchdog(&mut self) -> Option<Instant> {
        let (period, due) = self.watchdog.as_mut()?;
        if Instant::now() >= *due {
            tell(&[NotifyState::Watchdog]);
            *due = Instant::now() + *period;
        }
        Some(*due)
    }
}
