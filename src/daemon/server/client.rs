//! One client's connection, and when the client last did something.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// Left to itself, the kernel buffers megabytes for a client that does not read, and counts them
/// towards the container's memory limit.
const SEND_BUFFER: usize = 64 << 10;

pub struct Client {
    /// The address that it connected to.
    pub dialled: SocketAddr,
    times: Mutex<Times>,
    evicted: Notify,
}

struct Times {
    /// When it connected, or sent its latest request.
    asked: Instant,
    /// The same, or when it last took a part of a response.
    active: Instant,
}

impl Client {
    pub fn accept(stream: TcpStream) -> io::Result<Stream> {
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER);
        let client = Arc::new(Self::new(stream.local_addr()?));
        Ok(Stream { stream, client, is_blocked: false })
    }

    pub fn new(dialled: SocketAddr) -> Self {
        let times = Mutex::new(Times { asked: Instant::now(), active: Instant::now() });
        Self { dialled, times, evicted: Notify::new() }
    }

    pub fn last_active(&self) -> Instant {
        self.times.lock().active
    }

    pub fn note_activity(&self) {
        self.times.lock().active = Instant::now();
    }

    pub fn note_request(&self) {
        *self.times.lock() = Times { asked: Instant::now(), active: Instant::now() };
    }

    /// Has its connection closed, to make room for others.
    pub fn evict(&self) {
        self.evicted.notify_one();
    }

    pub async fn evicted(&self) {
        self.evicted.notified().await;
    }

    /// Returns once its latest request is this old.
    pub async fn timed_out(&self, span: Duration) {
        let deadline = || self.times.lock().asked + span;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }
}

/// A TCP stream that notes each write as its client's activity.
pub struct Stream {
    stream: TcpStream,
    pub client: Arc<Client>,
    is_blocked: bool,
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.is_blocked = written.is_pending();
        if !self.is_blocked {
            self.client.note_activity();
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Stream {
    /// After an orderly close, the kernel would keep what a stalled client has not taken.
    fn drop(&mut self) {
        if self.is_blocked {
            let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}
