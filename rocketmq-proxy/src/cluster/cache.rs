//! Answers of name servers and brokers, kept for a while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ProxyResult;

/// Clients choose the keys, so there has to be a limit. Past it the cache starts afresh.
const MAX_KEYS: usize = 100_000;
/// How long an old value serves before a failed look-up is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// One caller at a time looks a key up. The others go on with the old value meanwhile, and so does
/// everyone while look-ups fail, so that the loss of the name servers stops no traffic.
pub(super) struct Cache<V>(Mutex<HashMap<String, Arc<Slot<V>>>>);

struct Slot<V> {
    /// With the end of its freshness.
    value: Mutex<Option<(V, Instant)>>,
    loading: tokio::sync::Mutex<()>,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Cache<V> {
    /// The value of `key`. `load` gives a new one and how long that is fresh.
    pub async fn get<F>(&self, key: &str, load: impl FnOnce() -> F) -> ProxyResult<V>
    where
        F: Future<Output = ProxyResult<(V, Duration)>>,
    {
        let slot = self.slot(key);
        let _loading = match slot.read() {
            Some((value, true)) => return Ok(value),
            Some((value, false)) => match slot.loading.try_lock() {
                Ok(turn) => turn,
                Err(_) => return Ok(value),
            },
            None => slot.loading.lock().await,
        };
        let (value, ttl) = match slot.read() {
            Some((value, true)) => return Ok(value),
            old => match (Box::pin(load()).await, old) {
                (Ok(loaded), _) => loaded,
                (Err(error), Some((value, _))) if error.is_transient() => (value, RETRY_AFTER),
                (Err(error), _) => {
                    *slot.value.lock() = None;
                    return Err(error);
                }
            },
        };
        *slot.value.lock() = Some((value.clone(), Instant::now() + ttl));
        Ok(value)
    }

    pub async fn put(&self, key: &str, value: V, ttl: Duration) {
        let slot = self.slot(key);
        // A look-up that is under way began before this value was true.
        let _loading = slot.loading.lock().await;
        *slot.value.lock() = Some((value, Instant::now() + ttl));
    }

    /// Has the next caller look `key` up again.
    pub fn expire(&self, key: &str) {
        if let Some((_, fresh_until)) = &mut *self.slot(key).value.lock() {
            *fresh_until = Instant::now();
        }
    }

    fn slot(&self, key: &str) -> Arc<Slot<V>> {
        let mut slots = self.0.lock();
        if let Some(slot) = slots.get(key) {
            return slot.clone();
        }
        if slots.len() >= MAX_KEYS {
            slots.clear();
        }
        let slot = Arc::new(Slot { value: Mutex::new(None), loading: Default::default() });
        slots.insert(key.to_owned(), slot.clone());
        slot
    }
}

impl<V: Clone> Slot<V> {
    /// The value, and whether it is fresh.
    fn read(&self) -> Option<(V, bool)> {
        self.value.lock().as_ref().map(|(value, until)| (value.clone(), Instant::now() < *until))
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::ProxyError;
    use crate::proto::Code;

    const TTL: Duration = Duration::from_secs(5);

    async fn get(cache: &Cache<u32>, found: Result<u32, Code>) -> Result<u32, Code> {
        let found = found.map(|value| (value, TTL)).map_err(|code| ProxyError::new(code, "no"));
        cache.get("key", || ready(found)).await.map_err(|error| error.code())
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_is_looked_up_again_only_after_its_ttl() {
        let cache = Cache::default();
        assert_eq!(get(&cache, Ok(1)).await, Ok(1));
        assert_eq!(get(&cache, Ok(2)).await, Ok(1));

        tokio::time::advance(TTL).await;
        assert_eq!(get(&cache, Ok(3)).await, Ok(3));
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_value_outlives_an_outage_but_not_a_refusal() {
        let cache = Cache::default();
        get(&cache, Ok(1)).await.unwrap();

        tokio::time::advance(TTL).await;
        assert_eq!(get(&cache, Err(Code::ProxyTimeout)).await, Ok(1));

        tokio::time::advance(RETRY_AFTER).await;
        assert_eq!(get(&cache, Err(Code::TopicNotFound)).await, Err(Code::TopicNotFound));
        assert_eq!(get(&cache, Err(Code::ProxyTimeout)).await, Err(Code::ProxyTimeout));
    }
}
