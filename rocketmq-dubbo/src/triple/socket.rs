//! The socket under `h2`, which the connection's task holds too.
//!
//! Left alone, `h2` makes a system call for every DATA frame, and forgets the calls that it read
//! just before the end of the stream. So it is the task that flushes, and that acts on the end.

use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use h2::{Ping, PingPong};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Socket(Arc<Mutex<State>>);

struct State {
    stream: BufWriter<TcpStream>,
    /// Whether anything was read since the watch last looked.
    heard: bool,
    /// Why nothing more can be read.
    end: Option<io::Error>,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        let stream = BufWriter::with_capacity(BUFFER_BYTES, stream);
        Self(Arc::new(Mutex::new(State { stream, heard: false, end: None })))
    }

    /// Writes what `h2` has left in the buffer.
    pub fn poll_send(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_flush(context)
    }

    /// Why nothing more can be read, if that is so. The task is woken when it becomes so.
    pub fn take_end(&self) -> Option<io::Error> {
        self.0.lock().end.take()
    }

    /// Discards input until its end. Closing with input unread would reset the connection, and
    /// lose the last replies.
    pub fn poll_linger(&self, context: &mut Context<'_>) -> Poll<io::Error> {
        let mut unwanted = [0; 1024];
        while Pin::new(&mut self.clone())
            .poll_read(context, &mut ReadBuf::new(&mut unwanted))
            .is_ready()
        {}
        self.take_end().map_or(Poll::Pending, Poll::Ready)
    }

    /// Pings a peer that is silent for one `period`, and gives up on it after two more.
    pub async fn silence(&self, mut pings: PingPong, period: Duration) -> io::Error {
        let heard = || std::mem::take(&mut self.0.lock().heard);
        loop {
            sleep(period).await;
            if heard() {
                continue;
            }
            let mut pong = pin!(pings.ping(Ping::opaque()));
            while timeout(2 * period, &mut pong).await.is_err() {
                if !heard() {
                    return io::Error::new(ErrorKind::TimedOut, "the peer answers no ping");
                }
            }
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut state, before) = (self.0.lock(), buffer.filled().len());
        let end = match ready!(Pin::new(&mut state.stream).poll_read(context, buffer)) {
            Ok(()) if buffer.filled().len() > before => {
                state.heard = true;
                return Poll::Ready(Ok(()));
            }
            Ok(()) => io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection"),
            Err(cause) => cause,
        };
        state.end.get_or_insert(end);
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0.lock().stream).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(context)
    }
}
