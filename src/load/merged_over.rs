//! Finds the jobs that may have merged into the rows that a load takes out.

use foldhash::{HashMap, HashSet};

use crate::context::Result;
use crate::history::History;
use crate::ledger::Delivered;
use crate::schema::name_key;
use crate::sink::{Delivery, Load, Memory, MergedOver, Which};

pub(super) fn merged_over(history: &History, load: &Load, removed: &[Delivery]) -> Result<Vec<MergedOver>> {
    let (ledger, sink, is_replacement) = (history.ledger, history.sink.id, !load.added.is_empty());
    let is_accepted = is_replacement && load.added.iter().all(|new| history.is_asked_for(&new.url));
    if removed.is_empty() || is_accepted || history.owners.iter().filter(|owner| owner.files > 0).count() < 2 {
        return Ok(Vec::new());
    }
    let ids = HashSet::from_iter(removed.iter().map(|old| old.id));
    let (leaving, staying): (Vec<_>, Vec<_>) =
        ledger.live_among(sink, Which::All)?.into_iter().partition(|own| ids.contains(&own.delivery.id));
    let names = |memory: Memory| Vec::from_iter(memory.output().columns.into_iter().map(|own| own.name));
    let filled = HashMap::from_iter(ledger.memories(sink)?.into_iter().map(|(job, memory)| (job, names(memory))));
    let of = |all: &[Delivered], job: i64, after: u64| {
        let own = all.iter().filter(|own| own.job == job && own.delivery.id > after && own.delivery.rows > 0);
        Vec::from_iter(own.map(|own| own.delivery.clone()))
    };
    let mut found = Vec::new();
    for (job, columns) in &filled {
        let leaving = of(&leaving, *job, 0);
        let Some(first) = leaving.first().map(|old| old.id) else { continue };
        for other in history.owners.iter().filter(|other| other.id != *job) {
            let others = HashSet::from_iter(filled.get(&other.id).into_iter().flatten().map(|name| name_key(name)));
            let columns = Vec::from_iter(columns.iter().filter(|name| !others.contains(&name_key(name))).cloned());
            let later = of(&staying, other.id, first);
            if !columns.is_empty() && !later.is_empty() {
                let (leaving, job) = (leaving.clone(), other.name.clone());
                found.push(MergedOver { leaving, job, later, columns, is_replacement });
            }
        }
    }
    Ok(found)
}
