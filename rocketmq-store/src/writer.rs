//! Group commit. Whatever is appended while one frame is being written becomes the next frame, so
//! groups grow with the load and no timer is needed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_common::Clock;
use tokio::sync::Notify;

use crate::buffer::{BLOCK, Buffer};
use crate::catalog::Segment;
use crate::derived::checkpoint;
use crate::disk::{Access, FileName};
use crate::error::{Error, Result};
use crate::files::Handle;
use crate::format::{frame, segment};
use crate::log::Work;
use crate::options::Flush;
use crate::runway::{Preparation, Runway};
use crate::store::{Core, Locked, State};

/// A buffer that a burst has grown past this is not kept.
const KEPT_BUFFER: usize = 10 << 20;
/// A checkpoint waits until the log has grown by this many times the size of the last.
const CHECKPOINT_SPACING: u64 = 8;

#[derive(Debug)]
pub(crate) struct Writer<S> {
    core: Arc<Core>,
    state: Mutex<S>,
    flush: Flush,
    clock: Clock,
    output: Mutex<Output>,
    /// Everything before this position is synced.
    synced: AtomicU64,
    /// The file that has been written up to this position since its last sync.
    unsynced: Mutex<Option<(Handle, u64)>>,
    sealed: Mutex<VecDeque<Sealed>>,
}

#[derive(Debug, Default)]
struct Output {
    file: Option<(Handle, Access)>,
    runway: Runway,
    buffer: Buffer,
    zeros: Buffer,
    /// The position from which the next checkpoint is worth its cost.
    checkpoint_from: u64,
    closing: bool,
}

/// A segment that is complete and synced, and waits for its derived files.
#[derive(Debug)]
struct Sealed {
    segment: Segment,
    checkpoint: Option<Vec<u8>>,
}

impl<S: State> Writer<S> {
    pub fn start(
        core: Arc<Core>,
        state: S,
        flush: Flush,
        clock: Clock,
        wake: Arc<Notify>,
    ) -> Arc<Self> {
        let writer = Arc::new(Self {
            synced: core.progress.stored().into(),
            core,
            state: state.into(),
            flush,
            clock,
            output: Mutex::default(),
            unsynced: Mutex::default(),
            sealed: Mutex::default(),
        });
        tokio::spawn(writer.clone().write_when_woken(wake));
        if let Flush::Async { interval } = flush {
            tokio::spawn(writer.clone().sync_after_writes(interval));
        }
        writer
    }

    pub fn lock(&self) -> Locked<'_, S> {
        let state = self.state.lock();
        Locked { state, log: self.core.log.lock() }
    }

    /// Being a task, this runs only when the appender yields, so a first group is a whole read.
    async fn write_when_woken(self: Arc<Self>, wake: Arc<Notify>) {
        loop {
            tokio::select! {
                biased;
                _ = self.core.progress.end() => return,
                () = wake.notified() => {}
            }
            let writer = self.clone();
            if self.core.files.spawn(move || writer.write_all()).await.is_err() {
                return self.core.stop(Error::Closed);
            }
        }
    }

    async fn sync_after_writes(self: Arc<Self>, interval: Duration) {
        let progress = &self.core.local;
        while progress.wait(self.synced.load(Ordering::Acquire) + 1).await.is_ok() {
            tokio::select! {
                _ = progress.end() => return,
                () = self.clock.sleep_until(self.clock.now() + interval) => {}
            }
            let writer = self.clone();
            if self.core.files.spawn(move || writer.sync()).await.is_err() {
                return;
            }
        }
    }

    /// Ends writing if `result` is an error. There is no retry: after a failed sync Linux may mark
    /// the pages clean, and a second one would confirm data that never reached the disk.
    fn or_stop<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if self.core.progress.ended().is_none() {
                tracing::error!(%error, "the log takes no more writes");
            }
            self.core.stop(error.clone());
        })
    }

    /// Syncs what has been written.
    pub fn sync(&self) -> Result<()> {
        let unsynced = self.unsynced.lock().clone();
        if let Some((file, end)) =
            unsynced.filter(|(_, end)| *end > self.synced.load(Ordering::Acquire))
        {
            self.or_stop(file.sync())?;
            self.core.check_running()?;
            self.synced.fetch_max(end, Ordering::Release);
        }
        Ok(())
    }

    pub fn write_all(self: &Arc<Self>) -> Result<()> {
        let output = &mut *self.output.lock();
        while self.or_stop(self.step(output))? {}
        Ok(())
    }

    /// Writes one frame, and says whether there was anything to do.
    fn step(self: &Arc<Self>, output: &mut Output) -> Result<bool> {
        self.core.check_running()?;
        let now = self.clock.now();
        let mut locked = self.lock();
        let Some(work) = locked.log.take_work(&mut output.buffer, now) else { return Ok(false) };
        let Work { segment, seals, .. } = work;
        let is_stale = self.core.checkpointed.load(Ordering::Relaxed) <= locked.log.released();
        let checkpoint = (seals
            && (output.closing || is_stale || segment.end >= output.checkpoint_from))
            .then(|| checkpoint::encode(segment.header.salt, &locked.log.catalog, &*locked.state));
        drop(locked);

        self.write(output, &work)?;
        if let Some((file, _)) = output.file.take_if(|_| seals) {
            file.truncate(segment.end - segment.base())?;
            file.sync()?;
            self.synced.fetch_max(segment.end, Ordering::Release);
            self.unsynced.lock().take();
            if let Some(bytes) = &checkpoint {
                output.checkpoint_from = segment.end + CHECKPOINT_SPACING * bytes.len() as u64;
            }
            self.sealed.lock().push_back(Sealed { segment, checkpoint });
            let writer = self.clone();
            tokio::spawn(async move {
                writer.core.progress.wait(segment.end).await?;
                writer.clone().core.files.spawn(move || writer.derive()).await
            });
        }
        self.core.measure_room()?;
        Ok(true)
    }

    fn write(&self, output: &mut Output, work: &Work) -> Result<()> {
        let (core, Work { segment, position, filled, spare, .. }) = (&*self.core, *work);
        let (buffer, offset, salt) =
            (&mut output.buffer, position - segment.base(), segment.header.salt);
        let (length, synced) = (buffer.len(), self.synced.load(Ordering::Acquire));
        match filled {
            Some(filled) => {
                let (filled, length, written_at) =
                    (filled as u64, length as u64, segment.last_written);
                frame::Header { position, filled, length, synced, written_at }
                    .seal(salt, buffer.as_mut_slice());
            }
            None => frame::Header::restamp(salt, position, buffer.as_mut_slice(), synced),
        }
        // Replicas take it from the cache, and store it while this node does.
        let is_first = offset == segment::HEADER;
        core.cache.append(position, buffer.as_slice(), is_first);
        core.finished.advance(segment.end);

        if output.file.is_none() {
            output.runway = Runway::default();
            if is_first {
                segment.header.create(&core.files)?;
            }
        }
        // Only the frames of a master that does not sync can be out of line.
        let is_direct =
            self.flush == Flush::Sync && (offset as usize | length).is_multiple_of(BLOCK);
        let access = if is_direct { Access::Direct } else { Access::Buffered };
        let (file, _) = match output.file.take().filter(|(_, opened)| *opened == access) {
            Some(open) => output.file.insert(open),
            None => output
                .file
                .insert((core.files.open(FileName::Segment(segment.base()), access)?, access)),
        };
        if length > 0 {
            let end = offset + length as u64;
            match is_direct.then(|| output.runway.prepare(offset..end, spare)) {
                Some(Preparation::Zeros(ahead)) => {
                    output.zeros.resize(ahead as usize, 0);
                    file.write(output.zeros.aligned(), end)?;
                }
                Some(Preparation::Reserve(ahead)) => {
                    file.file.reserve(offset, end + ahead - offset)
                }
                Some(Preparation::Nothing) | None => {}
            }
            file.write(buffer.aligned(), offset)?;
            if self.flush == Flush::Sync {
                file.sync()?;
                self.synced.fetch_max(segment.end, Ordering::Release);
            } else {
                *self.unsynced.lock() = Some((file.clone(), segment.end));
            }
        }
        core.local.advance(segment.end);
        core.publish();

        buffer.resize(0, 0);
        if buffer.capacity() > KEPT_BUFFER {
            *buffer = Buffer::default();
        }
        Ok(())
    }

    /// Writes the derived files of sealed segments. After a failure an index stays in memory, and
    /// the next seal tries again. Segments that replicas have yet to confirm wait, because readers
    /// are kept from their rows in memory, and because they may yet be cut.
    fn derive(&self) -> Result<()> {
        let Core { files, derived, log, progress, shortage, .. } = &*self.core;
        let _deriving = files.deriving.lock();
        self.core.check_running()?;
        let is_stored = |sealed: &mut Sealed| sealed.segment.end <= progress.stored();
        while let Some(sealed) = { self.sealed.lock().pop_front_if(is_stored) } {
            let base = sealed.segment.base();
            let unfiled = log.lock().unfiled.iter().find(|unfiled| unfiled.0 == base).cloned();
            if let Err(error) =
                unfiled.map_or(Ok(()), |(_, index)| derived.put_index(&sealed.segment, &index))
            {
                tracing::warn!(%error, "an index stays in memory for now");
                self.sealed.lock().push_front(Sealed { checkpoint: None, ..sealed });
                break;
            }
            log.lock().unfiled.retain(|unfiled| unfiled.0 != base);
            if log.lock().is_short_of_room() {
                shortage.notify_one();
            }
            match sealed.checkpoint.map(|bytes| derived.put_checkpoint(&bytes)) {
                Some(Ok(())) => self.core.checkpointed.store(sealed.segment.end, Ordering::Relaxed),
                Some(Err(error)) => {
                    tracing::warn!(%error, "the next start will replay more of the log")
                }
                None => {}
            }
        }
        Ok(())
    }

    pub fn close(self: &Arc<Self>) -> Result<()> {
        self.output.lock().closing = true;
        {
            let mut log = self.core.log.lock();
            log.refusal.get_or_insert(Error::Closed);
            log.request_seal();
        }
        let closed = self.write_all().and_then(|()| self.derive());
        self.core.stop(Error::Closed);
        // Whoever still writes a file finishes before the directory is let go.
        self.core.files.disk.interrupt();
        self.core.thinning.lock().take();
        let _deriving = self.core.files.deriving.lock();
        self.core.derived.close();
        self.core.files.close_all();
        closed.or_else(|error| if matches!(error, Error::Closed) { Ok(()) } else { Err(error) })
    }
}
