//! Tries one `match` after another on a source that is listed only once.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use crate::config::Job;
use crate::context::{Context, Result, open_source};
use crate::select::{self, Listing, Narrowing, Window};
use crate::store::{self, ByteStream, Entry, Pages, ReadStore, Scope};
use crate::sync::lock;

/// A store that remembers its listings.
pub struct ListedSource {
    store: Arc<dyn ReadStore>,
    context: Context,
    listed: Mutex<Vec<(Scope, Vec<Entry>)>>,
}

impl ListedSource {
    pub fn open(job: &Job, context: &Context) -> Result<Self> {
        Ok(Self {
            store: open_source(job, context, &std::env::temp_dir(), Some(0))?,
            context: context.clone(),
            listed: Mutex::default(),
        })
    }

    /// Every file of the source, whether `job` takes it or not.
    pub fn judge(&self, job: &Job, window: Window) -> Result<Listing> {
        Ok(self.context.runtime.block_on(select::list(self, &job.select, window, Narrowing::None))?)
    }
}

#[async_trait]
impl ReadStore for ListedSource {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        store::one_page(async move {
            let listed = || lock(&self.listed);
            if let Some((_, entries)) = listed().iter().find(|(own, _)| own == scope) {
                return Ok(entries.clone());
            }
            let mut entries = self.store.list(scope).await?;
            // Each try sorts them again, which is quick if they are in order.
            entries.sort_unstable_by(|first, second| first.path.cmp(&second.path));
            listed().push((scope.clone(), entries.clone()));
            Ok(entries)
        })
    }

    async fn stat(&self, path: &str) -> store::Result<Option<Entry>> {
        self.store.stat(path).await
    }

    async fn read(&self, entry: &Entry, offset: u64) -> store::Result<ByteStream> {
        self.store.read(entry, offset).await
    }
}
