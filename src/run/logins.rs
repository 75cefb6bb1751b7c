//! The pause after a refused login, since repeating a wrong password would get the account locked.

use jiff::{SignedDuration, Timestamp};

use super::session::Session;
use crate::config::{Job, Login};
use crate::context::{Context, Error, Result, open_ledger};
use crate::diagnostic::{Code, Diagnostic, with_arguments};
use crate::sink::SinkError;
use crate::store::{Secret, StoreError};

const PAUSE: SignedDuration = SignedDuration::from_mins(15);

/// Lets the job log in again, and all others with its logins.
pub fn allow_logins(job: &Job, context: &Context) -> Result<()> {
    let ledger = open_ledger(&context.settings)?;
    Ok(job.logins().iter().try_for_each(|login| ledger.forget_refusal(&login.key()))?)
}

/// Does `work` unless a login is paused, and pauses one that is refused meanwhile.
pub fn logging_in<'a, T>(session: &mut Session<'a>, work: impl FnOnce(&mut Session<'a>) -> Result<T>) -> Result<T> {
    let (job, ledger, [source, sink]) = (session.job, session.history.ledger, session.job.logins());
    // A secret may be replaced during the work, and it is the old one that was refused.
    let sides = [("source", source.key(), source), ("sink", sink.key(), sink)];
    let is_on = |ends: Timestamp, now| now < ends && ends.duration_since(now) <= PAUSE * 2;
    for (side, key, login) in &sides {
        if let Some((ends, cause)) = ledger.refusal(key)?.filter(|(ends, _)| is_on(*ends, ledger.now())) {
            return Err(Error::LoginPaused { stage: "run", reason: explain(job, side, login, &cause, ends) });
        }
    }
    let result = Error::catch(|| work(session));
    let ((side, key, login), cause) = match &result {
        Err(Error::Source(StoreError::LoginRefused(cause))) => (&sides[0], cause),
        Err(Error::Sink(SinkError::Store(StoreError::LoginRefused(cause)))) => (&sides[1], cause),
        _ => return result,
    };
    let ends = Timestamp::from_second(ledger.now().as_second() + PAUSE.as_secs()).unwrap_or_default();
    match ledger.add_refusal(key, ends, cause) {
        Ok(()) => Err(Error::LoginPaused { stage: side, reason: explain(job, side, login, cause, ends) }),
        Err(_) => result,
    }
}

fn explain(job: &Job, side: &str, login: &Login, refusal: &Diagnostic, ends: Timestamp) -> Diagnostic {
    let place = |secret: &&Secret| match secret {
        Secret::Literal(_) => None,
        Secret::File(path) => Some(format!(" in {}", path.display())),
        Secret::Command(command) => Some(format!(" from {}", command.program)),
        Secret::Env(name) => Some(format!(" in ${name}")),
        Secret::Credential(name) => Some(format!(" in the credential {name}")),
    };
    let place = login.secrets.iter().filter_map(place).collect::<Vec<_>>().join(" or");
    let mut refusal = refusal.clone().within(format!("the {side}"));
    // The first release stored no code.
    refusal.code = Code::LoginRefused;
    let (the, retry) = (
        if refusal.remedy.is_empty() { "the" } else { ". The" },
        with_arguments("`ingestd retry`", (&job.argument(), None)),
    );
    refusal.advise(format!(
        "{the} secret{place} may be wrong or have expired. Replace it, or mend the account and run {retry}. So that \
         the account is not locked, this login is not tried again until {ends}"
    ))
}
