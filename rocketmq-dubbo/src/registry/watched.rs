//! What a session has read and still watches, so that reading it again costs no request.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};

use super::session::Result;

/// Wakes a loop when something that it has read has changed.
pub(super) type Reader = Arc<Notify>;

#[derive(Default)]
pub(super) struct Readers(Vec<Weak<Notify>>);

impl Readers {
    pub fn add(&mut self, reader: &Reader) {
        self.0.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(reader));
        self.0.push(Arc::downgrade(reader));
    }

    pub fn wake(&self) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|reader| reader.notify_one());
    }
}

#[derive(Default)]
pub(super) struct Watched<V>(Mutex<HashMap<String, Slot<V>>>);

#[derive(Default)]
struct Slot<V> {
    value: Arc<OnceCell<V>>,
    readers: Readers,
}

impl<V: Clone + Default> Watched<V> {
    /// The value, from `fetch` unless it is known. `fetch` must also ask the server to watch it.
    pub async fn read(
        &self,
        key: &str,
        reader: &Reader,
        fetch: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let value = {
            let mut slots = self.0.lock();
            let slot = slots.entry(key.to_owned()).or_default();
            slot.readers.add(reader);
            slot.value.clone()
        };
        value.get_or_try_init(|| fetch).await.cloned()
    }

    /// The value has changed. A fetch that is under way will not be remembered.
    pub fn forget(&self, key: &str) {
        if let Some(slot) = self.0.lock().remove(key) {
            slot.readers.wake();
        }
    }

    #[cfg(feature = "nacos")]
    pub fn forget_all(&self) {
        self.0.lock().drain().for_each(|(_, slot)| slot.readers.wake());
    }

    /// The value has changed to this, unless the one that is known `is_newer`.
    #[cfg(feature = "nacos")]
    pub fn replace(&self, key: &str, value: V, is_newer: impl FnOnce(&V) -> bool) {
        if let Some(slot) = self.0.lock().get_mut(key)
            && !slot.value.get().is_some_and(is_newer)
        {
            slot.value = Arc::new(value.into());
            slot.readers.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_change_during_a_fetch_wakes_the_reader_and_the_stale_value_is_not_kept() {
        let (watched, reader) = (Watched::default(), Reader::default());
        let overtaken = async {
            watched.forget("key");
            Ok(1)
        };

        assert_eq!(watched.read("key", &reader, overtaken).await.unwrap(), 1);
        assert!(reader.notified().now_or_never().is_some());
        assert_eq!(watched.read("key", &reader, async { Ok(2) }).await.unwrap(), 2);
        assert_eq!(watched.read("key", &reader, async { Ok(3) }).await.unwrap(), 2);
        assert!(reader.notified().now_or_never().is_none());
    }
}
