//! Bounds the memory of connections, by their number and by the buffer that each can come to keep.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::{OwnedSemaphorePermit, Semaphore, watch},
};

/// A connection that is kept takes a place, of about 20 KiB.
const KEPT: usize = 10_500;
/// HTTP/2 has larger buffers, and takes so many more.
const MORE_FOR_HTTP2: u32 = 2;
/// Beyond those, so many are answered once and closed. Any further wait to be accepted.
const BRIEF: usize = 500;
/// hyper doubles a buffer that a read has filled, and keeps it for as long as the connection.
const LONGEST_READ: usize = 8 * 1024 - 1;

/// The places of one or more listeners.
#[derive(Clone)]
pub struct Places {
    kept: Arc<Semaphore>,
    brief: Arc<Semaphore>,
    /// Rung for each connection that finds no place to be kept in.
    crowded: watch::Sender<()>,
}

pub(super) struct Place {
    permit: OwnedSemaphorePermit,
    pub is_brief: bool,
}

impl Default for Places {
    fn default() -> Self {
        Self::new(KEPT)
    }
}

impl Places {
    pub fn new(kept: usize) -> Self {
        let [kept, brief] = [kept, BRIEF].map(Semaphore::new).map(Arc::new);
        Self { kept, brief, crowded: watch::Sender::default() }
    }

    pub(super) async fn take(&self) -> Option<Place> {
        if let Ok(permit) = self.kept.clone().try_acquire_owned() {
            return Some(Place { permit, is_brief: false });
        }
        self.crowded.send_replace(());
        tokio::select! {
            permit = self.kept.clone().acquire_owned() => Some(Place { permit: permit.ok()?, is_brief: false }),
            permit = self.brief.clone().acquire_owned() => Some(Place { permit: permit.ok()?, is_brief: true }),
        }
    }

    pub(super) fn widen_for_http2(&self, place: &mut Place) {
        match self.kept.clone().try_acquire_many_owned(MORE_FOR_HTTP2) {
            Ok(more) if !place.is_brief => place.permit.merge(more),
            _ => {
                place.is_brief = true;
                self.crowded.send_replace(());
            }
        }
    }

    pub(super) fn crowded(&self) -> watch::Receiver<()> {
        self.crowded.subscribe()
    }
}

pub(super) struct ShortReads<T>(pub T);

impl<T: AsyncRead + Unpin> AsyncRead for ShortReads<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let mut bytes = [std::mem::MaybeUninit::uninit(); LONGEST_READ];
        let mut part = ReadBuf::uninit(&mut bytes[..buffer.remaining().min(LONGEST_READ)]);
        ready!(Pin::new(&mut self.0).poll_read(context, &mut part))?;
        buffer.put_slice(part.filled());
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for ShortReads<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
